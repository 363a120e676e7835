"""The packages that only the extra `speech` installs."""

from importlib.util import find_spec

from beamstar.errors import BeamstarError


def require(package: str, purpose: str) -> None:
    if not find_spec(package):
        raise BeamstarError(
            f"{purpose} needs the package {package}: in beamstar's folder, run "
            "pip install '.[speech]' (the extra beamstar[speech])"
        )
