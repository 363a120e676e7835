"""`constrain`: a Scorer that gives only the outputs that meet some rules."""

import re
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import NamedTuple, TypeAlias, TypeVar

from beamstar._support.options import checks_names
from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import ConstraintProgress, combined
from beamstar.search.problem import check_scorer
from beamstar.search.scorer import Input, Limits, Scorer, State
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules.base import Rule
from beamstar.steering.rules.function import AllowedTokens
from beamstar.steering.rules.json_schema import JsonSchema
from beamstar.steering.speller import Phrases, Speller
from beamstar.steering.wrapper import Wrapper, constrains

_Value = TypeVar("_Value")
PerInput: TypeAlias = _Value | Callable[[Input], _Value | None] | None
"""A constraint for every input, or a function that gives each input's own. None is none."""

_RulesOf: TypeAlias = Callable[[Input], list[Rule]]


@checks_names
def constrain(
    scorer: Scorer,
    *,
    # Each keyword is built by the file of its name in `rules/`.
    require: PerInput[Phrases] = None,
    one_of: PerInput[Iterable[Phrases]] = None,
    ban: PerInput[Phrases] = None,
    prefix: PerInput[Phrase] = None,
    allowed: PerInput[Phrases] = None,
    no_repeat: PerInput[int] = None,
    stop_at: PerInput[str | Iterable[str]] = None,
    regex: PerInput[str | re.Pattern[str]] = None,
    json_schema: PerInput[JsonSchema] = None,
    grammar: PerInput[str] = None,
    function: AllowedTokens | None = None,
    rules: PerInput[Rule | Iterable[Rule]] = None,
) -> Scorer:
    """A Scorer whose outputs meet every constraint given, and those that `scorer` has already.

    A phrase is text or a list of token ids, and a special token's name in a text means that token.
    Every constraint but `function` may also be a function of the input, which returns that input's
    constraint, or None for none. Constraints forbid tokens and leave the other scores alone.

    Args:
        scorer: The model.
        require: Phrases that must all appear, as whole words, in any order.
        one_of: Sets of phrases. A phrase of each set must appear.
        ban: Phrases that must not appear as whole words, however they are split into tokens.
        prefix: What the output starts with.
        allowed: The only outputs that may be given, as a list or a `Catalogue`. Those that the
            vocabulary cannot spell are named in a warning, and left out.
        no_repeat: No run of this many generated tokens comes twice. 0 is no constraint.
        stop_at: The output ends, at no cost, with the token that completes one of these texts.
        regex: A regular expression that the whole text matches. It has no lookaround, word
            boundaries or backreferences.
        json_schema: A JSON Schema that accepts the output: a dict, its text, or a Pydantic class.
        grammar: A context-free grammar that derives the whole text, in Lark or GBNF.
        function: `function(input, prefix)` returns the ids of the allowed next tokens, a mask of
            booleans over the vocabulary, or None for all.
        rules: Instances of your own subclasses of `Rule`.

    Raises:
        BeamstarError: A constraint is malformed, or the model's vocabulary cannot spell it.
    """
    given = {name: value for name, value in locals().items() if name != "scorer"}
    check_scorer(scorer)
    if isinstance(scorer, Constrained):
        inner, speller, inherited = scorer.inner, scorer.speller, scorer.sources
    else:
        inner, speller, inherited = scorer, Speller(scorer), []
    if stop_at is not None and constrains(inner):
        raise BeamstarError("stop_at would overrule a member's constraints: move them out of fuse")
    sources = [_source(name, value, speller) for name, value in given.items() if value is not None]
    if not sources:
        return scorer
    # A user's code may fail on a prefix that it has forbidden.
    may_look_ahead = function is None and rules is None
    if isinstance(scorer, Constrained):
        may_look_ahead &= scorer.may_look_ahead
    return Constrained(inner, speller, inherited + sources, may_look_ahead)


def _source(keyword: str, value: object, speller: Speller) -> _RulesOf:
    """What gives each input its rules for one keyword. Fixed rules are built, and checked, now."""
    build = import_module(f"beamstar.steering.rules.{keyword}").build
    if callable(value) and keyword != "function" and not isinstance(value, type):
        return lambda input: [] if (own := value(input)) is None else build(own, speller)
    rules = build(value, speller)
    return lambda input: rules


class _ConstrainedState(NamedTuple):
    inner: State
    rules: list[tuple[Rule, State]]
    described: ConstraintProgress  # It holds only what is the same for every state.


class Constrained(Wrapper):
    """A Scorer under rules, which `sources` give for each input."""

    def __init__(
        self, inner: Scorer, speller: Speller, sources: list[_RulesOf], may_look_ahead: bool
    ) -> None:
        super().__init__(inner)
        self.may_look_ahead = may_look_ahead
        self.speller, self.sources, self.has_rules = speller, sources, True
        self.max_log_prob = max(inner.max_log_prob, 0.0)  # A stop string's end is free.

    def start(self, inputs: Sequence[Input]) -> list[_ConstrainedState]:
        states = []
        for input, inner in zip(inputs, self.inner.start(inputs), strict=True):
            rules = [rule for source in self.sources for rule in source(input)]
            described = ConstraintProgress(
                descriptions=[rule.description for rule in rules],
                may_look_ahead=self.may_look_ahead,
            )
            own = [(rule, rule.start(input)) for rule in rules]
            states.append(_ConstrainedState(inner, own, described))
        return states

    def advance(
        self, states: Sequence[_ConstrainedState], tokens: Sequence[int]
    ) -> list[_ConstrainedState]:
        inners = self.inner.advance([state.inner for state in states], tokens)
        return [
            _ConstrainedState(
                inner,
                [(rule, rule.advance(own, token)) for rule, own in state.rules],
                state.described,
            )
            for inner, state, token in zip(inners, states, tokens, strict=True)
        ]

    def table(self, states: Sequence[_ConstrainedState], room: Sequence[int]) -> Table:
        table = self.inner.table([state.inner for state in states], room)
        table.ceiling = self.max_log_prob
        for row, (inner, rules, _) in enumerate(states):
            if stops := any(rule.stops(own) for rule, own in rules):
                table.force(row, self.end_ids if self.inner_progress(inner).complete else ())
            for rule, own in rules:
                rule.restrict(own, table, row)
            if not all(rule.complete(own) for rule, own in rules):
                table.ban(row, self.end_ids)
            if stops and len(self.end_ids) > 1:  # Several free ends would repeat one output.
                table.allow(row, [self.end_ids[table.pick(row, self.end_ids).argmax()]])
        return table

    def limits(self, state: _ConstrainedState) -> Limits:
        limits = self.inner.limits(state.inner)
        lengths = (rule.default_length(own, limits.max_length) for rule, own in state.rules)
        return limits._replace(max_length=max(lengths, default=limits.max_length))

    def output_text(self, start: _ConstrainedState, tokens: Sequence[int]) -> str:
        before_end = [token for token in tokens if token not in self.end_ids]
        for rule, own in start.rules:
            if (text := rule.text(own, before_end)) is not None:
                return text
        return self.inner.output_text(start.inner, tokens)

    def constraint_progress(self, state: _ConstrainedState) -> ConstraintProgress:
        own = [rule.progress(own) for rule, own in state.rules]
        return combined([self.inner_progress(state.inner), state.described, *own])
