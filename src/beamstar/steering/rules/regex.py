"""`regex`: the output's whole text matches a regular expression."""

import re

from llguidance import LLMatcher

from beamstar.errors import BeamstarError
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller, checked_text
from beamstar.steering.structured.completion import literals_of
from beamstar.steering.structured.matcher import Grammar
from beamstar.steering.structured.rule import GrammarRule

_INLINE_FLAGS = {re.IGNORECASE: "i", re.DOTALL: "s", re.VERBOSE: "x"}


def build(pattern: str | re.Pattern[str], speller: Speller) -> list[Rule]:
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
        if pattern.flags & (re.ASCII | re.MULTILINE):
            raise BeamstarError("a regex cannot have the flags ASCII or MULTILINE")
        flags = "".join(letter for flag, letter in _INLINE_FLAGS.items() if pattern.flags & flag)
        pattern = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    if not isinstance(pattern, str):
        raise BeamstarError(f"regex must be one pattern, as text, not {pattern!r:.60}")
    grammar = Grammar(
        LLMatcher.grammar_from_regex(checked_text(pattern, "the regex")),
        f"the regex {pattern!r:.80}",
    )
    return [GrammarRule(grammar, speller, literals=literals_of(pattern))]
