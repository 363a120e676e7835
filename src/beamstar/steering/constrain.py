"""`constrain`: a Scorer that gives only the outputs that meet some rules."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias

from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import ConstraintProgress, combined
from beamstar.search.problem import check_arguments
from beamstar.search.scorer import Scorer, State
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules import base as rules
from beamstar.steering.rules.banned import BannedText, BannedTokens
from beamstar.steering.rules.base import Allowed, Rule
from beamstar.steering.rules.required import Required
from beamstar.steering.speller import Speller
from beamstar.steering.wrapper import Wrapper, constrains

Phrases: TypeAlias = str | Iterable[Phrase]
RulesOf: TypeAlias = Callable[[Any], list[Rule]]


def constrain(
    scorer: Scorer,
    *,
    require: Phrases | Callable[[Any], Phrases] | None = None,
    one_of: Iterable[Phrases] | Callable[[Any], Iterable[Phrases]] | None = None,
    ban: Phrases | Callable[[Any], Phrases] | None = None,
    prefix: Phrase | Callable[[Any], Phrase] | None = None,
    allowed: Phrases | Callable[[Any], Phrases] | None = None,
    no_repeat: int | None = None,
    stop_at: str | Iterable[str] | Callable[[Any], str | Iterable[str]] | None = None,
    function: Allowed | None = None,
) -> Scorer:
    """A Scorer whose outputs meet every constraint given, and those that `scorer` has already.

    A phrase is text or a list of token ids. `require` lists phrases that must all appear;
    `one_of` lists sets, of each of which one must; `ban` lists phrases that must not; `allowed`
    lists whole outputs. Each of these, `prefix` and `stop_at` may be a function of the input,
    which returns None for no constraint.
    `function(input, prefix)` returns the allowed next tokens, a mask of them, or None for all.
    """
    check_arguments(scorer, [])
    inherited = scorer.sources if isinstance(scorer, Constrained) else []
    inner = scorer.inner if isinstance(scorer, Constrained) else scorer
    speller = scorer.speller if isinstance(scorer, Constrained) else Speller(scorer)
    if stop_at is not None and constrains(inner):
        raise BeamstarError("stop_at would overrule a member's constraints: move them out of fuse")
    if function is not None and not callable(function):
        raise BeamstarError(f"function must be a function, not {function!r:.60}")
    given: list[tuple[Callable[[Speller, Any], list[Rule]], Any]] = [
        (_required, require),
        (_one_of, one_of),
        (_banned, ban),
        (lambda speller, phrase: [rules.ForcedPrefix(speller, phrase)], prefix),
        (_allowed, allowed),
        (_no_repeat, no_repeat),
        (_stops, stop_at),
    ]
    sources = [_source(partial(make, speller), value) for make, value in given if value is not None]
    if function is not None:
        sources.append(lambda input: [rules.UserFunction(function, input)])
    return Constrained(inner, speller, inherited + sources) if sources else scorer


def _source(make: Callable[[Any], list[Rule]], value: Any) -> RulesOf:
    if callable(value):
        return lambda input: [] if (own := value(input)) is None else make(own)
    fixed = make(value)
    return lambda _: fixed


def _list(phrases: Any) -> list[Any]:
    if not isinstance(phrases, Iterable):
        raise BeamstarError(f"expected text or a list of phrases, not {phrases!r:.60}")
    return [phrases] if isinstance(phrases, str) else list(phrases)


def _required(speller: Speller, phrases: Phrases) -> list[Rule]:
    return _one_of(speller, [[phrase] for phrase in _list(phrases)])


def _one_of(speller: Speller, sets: Iterable[Phrases]) -> list[Rule]:
    sets = _list(sets)
    if any(isinstance(each, str) for each in sets):
        raise BeamstarError('one_of is a list of sets of phrases, such as [["cat", "dog"]]')
    return [Required(speller, [_list(each) for each in sets])] if sets else []


def _banned(speller: Speller, phrases: Phrases) -> list[Rule]:
    phrases = _list(phrases)
    texts = [phrase for phrase in phrases if isinstance(phrase, str)]
    ids = [phrase for phrase in phrases if not isinstance(phrase, str)]
    if not all(text.strip() for text in texts):
        raise BeamstarError("a phrase cannot be empty")
    made: list[Rule] = [BannedText(speller, texts)] if texts else []
    return [*made, BannedTokens(speller, ids)] if ids else made


def _allowed(speller: Speller, outputs: Phrases) -> list[Rule]:
    _need_an_end(speller, "allowed")
    return [rules.AllowedOutputs(speller, _list(outputs))]


def _no_repeat(_: Speller, size: int) -> list[Rule]:
    if not isinstance(size, Integral) or size < 0:
        raise BeamstarError(f"no_repeat must be a whole number from 0 up, not {size!r}")
    return [rules.NoRepeat(size)] if size else []


def _stops(speller: Speller, strings: str | Iterable[str]) -> list[Rule]:
    _need_an_end(speller, "stop_at")
    strings = _list(strings)
    if not all(isinstance(string, str) and string for string in strings):
        raise BeamstarError("a stop string must be text, and not empty")
    return [rules.StopStrings(speller, strings)] if strings else []


def _need_an_end(speller: Speller, option: str) -> None:
    if not speller.end_ids:
        raise BeamstarError(f"{option} needs a model with an end token")


class Constrained(Wrapper):
    """A state is the inner one, and each of its input's rules with that rule's state."""

    def __init__(self, inner: Scorer, speller: Speller, sources: list[RulesOf]) -> None:
        super().__init__(inner)
        self.speller, self.sources, self.has_rules = speller, sources, True
        self.max_log_prob = max(inner.max_log_prob, 0.0)  # A stop string's end is free.

    def start(self, inputs: Sequence[Any]) -> list[State]:
        return [
            (state, [(rule, rule.start) for source in self.sources for rule in source(input)])
            for input, state in zip(inputs, self.inner.start(inputs), strict=True)
        ]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        inner = self.inner.advance([state[0] for state in states], tokens)
        return [
            (after, [(rule, rule.after(own, token)) for rule, own in state[1]])
            for after, state, token in zip(inner, states, tokens, strict=True)
        ]

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table = self.inner.table([state[0] for state in states], room)
        table.ceiling = self.max_log_prob
        for row, (inner, own_rules) in enumerate(states):
            if stops := any(rule.stops(own) for rule, own in own_rules):
                table.force(row, self.end_ids if self.inner_progress(inner).complete else ())
            for rule, own in own_rules:
                rule.restrict(own, table, row)
            if stops and len(self.end_ids) > 1:  # Several free ends would repeat one output.
                table.allow(row, [self.end_ids[table.pick(row, self.end_ids).argmax()]])
        return table

    def constraint_progress(self, state: State) -> ConstraintProgress:
        own = (
            ConstraintProgress(
                rule.complete(s), rule.owed(s), *rule.missing(s), rule.wanted(s), [rule.description]
            )
            for rule, s in state[1]
        )
        return combined([self.inner_progress(state[0]), *own])
