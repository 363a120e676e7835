"""What beamstar raises and warns with.

Progress messages go to the `beamstar` logger at level INFO. The command line prints all three on
standard error.
"""


class BeamstarError(ValueError):
    """Bad input. The message names the cause, and the file and line where there is one."""


class BeamstarWarning(UserWarning):
    """The work went on, in a way that the caller should know about."""


class UnknownOptionError(BeamstarError, TypeError):
    """A keyword that the function does not take. It is a `TypeError` too, as Python's own is."""
