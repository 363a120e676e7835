"""`rules`: a user's own subclasses of `Rule`."""

from collections.abc import Iterable

from beamstar.errors import BeamstarError
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller


def build(rules: Rule | Iterable[Rule], speller: Speller) -> list[Rule]:
    listed = list(rules) if isinstance(rules, Iterable) else [rules]
    for rule in listed:
        if not isinstance(rule, Rule):
            raise BeamstarError(f"rules must be instances of beamstar.Rule, not {rule!r:.60}")
    return listed
