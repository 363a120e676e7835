"""The rule that an output's whole text matches a grammar.

Every way of splitting a matching text into tokens is allowed, so a proof covers them all.

The space before an output's first word is no part of its text: after "Answer:", the pattern
`yes|no` allows the token " yes", and the text is "yes". Only a grammar that may itself start with a
space reads that space, and only where the model's text would show it.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import ConstraintProgress
from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller
from beamstar.steering.structured.completion import LONGEST, Check, CheckedCompleter, Completer
from beamstar.steering.structured.matcher import ByteMatcher, Grammar, Matcher
from beamstar.steering.structured.vocabulary import vocabulary_of

_LONGEST_FORCED = 96  # bytes that are spelled at once
_TOKENS_CHECKED = 8  # of each row
_DEFAULT_LENGTH = 128  # tokens for what a grammar leaves to the model, unless `max_length` is set


class GrammarRule(Rule):
    """Masks tokens by a grammar. `closing_bytes`, `literals` and `longest` are for `Completer`.

    With a `check`, only the matches that pass it may end.
    """

    def __init__(
        self,
        grammar: Grammar,
        speller: Speller,
        closing_bytes: bytes = b"}])",
        literals: Sequence[bytes] = (),
        longest: int = LONGEST,
        check: Check | None = None,
    ) -> None:
        self.speller, self.description = speller, f"matches {grammar.name}"
        self.byte_matcher = ByteMatcher(grammar)
        speller.check_can_end(grammar.name)
        if not speller.tokenizer.has_vocabulary:
            raise BeamstarError(f"cannot use {grammar.name}: the model has no vocabulary")
        self.vocabulary = vocabulary_of(speller.tokenizer)
        self.token_matcher = Matcher(grammar, self.vocabulary.tokens)
        self.completer = Completer(self.byte_matcher, closing_bytes, literals, longest)
        self.check, self.complete_text = check, self.completer.complete
        if check is not None:
            self.complete_text = CheckedCompleter(self.completer, self.byte_matcher, check).complete

    def accepts(self, text: bytes) -> bool:
        """Whether a text is a valid output."""
        return self.byte_matcher.accepts(text) and (self.check is None or self.check.accepts(text))

    def start(self, input: Input) -> "GrammarState":
        after, tokenizer = self.speller.context(input), self.speller.tokenizer
        try:
            spelled = tokenizer.spell(self._a_word, after)
        except BeamstarError:
            spelled = []
        drops_space = self.vocabulary.joined(spelled).startswith(b" ")
        if drops_space and tokenizer.decode(spelled).startswith(" "):
            drops_space = b" " not in self.byte_matcher.next_bytes(b"")
        output = _Output(self, after if drops_space else None)
        return GrammarState(output, tuple(tokenizer.opening), None if drops_space else b"")

    @cached_property
    def _a_word(self) -> str:
        """Any word that the model can write, to see whether it puts a space before one."""
        words = (piece[1:] for piece in self.vocabulary.pieces if piece.startswith(b" "))
        return next((word.decode() for word in words if word.isalpha()), "a")

    @cached_property
    def _first_tokens(self) -> NDArray[np.bool_]:
        """The tokens that may come first, where a leading space is no part of the text."""
        mask = Matcher(self.token_matcher.grammar, self.vocabulary.unspaced_tokens).allowed(b"")
        mask[self.vocabulary.spaces] = True
        return mask

    def advance(self, state: "GrammarState", token: int) -> "GrammarState":
        if state.opening:
            return GrammarState(state.output, state.opening[1:], state.text)
        piece = self.vocabulary.pieces[token]
        text = piece.removeprefix(b" ") if state.text is None else state.text + piece
        return GrammarState(state.output, (), text, state.text, token)

    def restrict(self, state: "GrammarState", table: Table, row: int) -> None:
        if state.opening:
            table.allow(row, state.opening[:1])
            return
        allowed = (
            self._first_tokens if state.text is None else self.token_matcher.allowed(state.text)
        )
        mask = np.zeros(table.width, np.bool_)
        mask[: len(allowed)] = allowed[: table.width]
        mask[list(self.speller.end_ids)] = state.complete
        table.allow(row, mask)
        if self.check is not None:
            self._ban_doomed(self.check, state, table, row)

    def _ban_doomed(self, check: Check, state: "GrammarState", table: Table, row: int) -> None:
        """Ban the likeliest tokens after which the check must fail. Others fail a step later."""
        if not check.may_accept(state.text or b""):
            table.allow(row, ())
            return
        likeliest = table.top(row, np.zeros(1), _TOKENS_CHECKED).tokens.tolist()
        texts = (self.advance(state, token).text or b"" for token in likeliest)
        table.ban(row, list(compress(likeliest, (not check.may_accept(text) for text in texts))))

    def complete(self, state: "GrammarState") -> bool:
        return state.complete

    def progress(self, state: "GrammarState") -> ConstraintProgress:
        exhaustive = self.byte_matcher.grammar.exhaustive
        return ConstraintProgress(complete=state.complete, guide=state, exhaustive=exhaustive)

    def text(self, start: "GrammarState", tokens: Sequence[int]) -> str:
        data = self.vocabulary.joined(tokens[len(start.opening) :])
        return (data.removeprefix(b" ") if start.text is None else data).decode(errors="replace")

    def default_length(self, start: "GrammarState", models_own: int) -> int:
        shortest = start.completion(np.iinfo(np.int32).max)
        if shortest is None:  # No completion is known that passes the check.
            shortest = self.vocabulary.spell(self.completer.complete(b"") or b"")
        return max(models_own, _DEFAULT_LENGTH + 2 * len(shortest))


class _Output:
    """What the states of one input share. Nothing here depends on other inputs."""

    def __init__(self, rule: GrammarRule, first_after: str | None) -> None:
        self.rule, self.first_after = rule, first_after
        self.forced: dict[bytes | None, list[int]] = {}  # by text
        self.completions: dict[bytes | None, list[int] | None] = {}  # by text


class GrammarState:
    """An output so far. It is the search's `Guide` as well.

    `opening` holds the model's opening tokens that are still to come. `text` is None before a first
    token whose leading space will be dropped.
    """

    def __init__(
        self,
        output: _Output,
        opening: tuple[int, ...],
        text: bytes | None,
        previous_text: bytes | None = None,
        last_token: int | None = None,
    ) -> None:
        self.output, self.opening, self.text = output, opening, text
        self._previous_text, self._last_token = previous_text, last_token

    @cached_property
    def complete(self) -> bool:
        return not self.opening and self.output.rule.accepts(self.text or b"")

    def forced_tokens(self) -> list[int]:
        known, rule = self.output.forced, self.output.rule
        if self.text not in known:
            text = self.text or b""
            data = rule.byte_matcher.forced_bytes(text, _LONGEST_FORCED)
            tokens = self._spell(data)
            rest = data[len(self._text_of(tokens)) :]
            tokens = rule.vocabulary.stable_prefix(
                tokens, rest, rule.byte_matcher.next_bytes(text + data)
            )
            known[self.text] = tokens
            # The rest of a spelling must not be spelled anew, out of its context.
            for count in range(1, len(tokens)):
                known.setdefault(text + self._text_of(tokens[:count]), tokens[count:])
        return [*self.opening, *known[self.text]]

    def completion(self, room: int) -> list[int] | None:
        known, room = self.output.completions, room - len(self.opening)
        if room < 0:
            return None
        if self.text not in known:
            inherited = self._inherited()
            fits = inherited is not None and len(inherited) <= room
            known[self.text] = inherited if fits else self._search()
        tokens = known[self.text]
        return None if tokens is None or len(tokens) > room else [*self.opening, *tokens]

    def _inherited(self) -> list[int] | None:
        """The previous state's completion, if it still works, which saves most searches."""
        if self.complete:
            return []
        tokens, rule = self.output.completions.get(self._previous_text), self.output.rule
        if not tokens or self._last_token is None or self.text is None:
            return None
        if tokens[0] == self._last_token:
            return tokens[1:]
        return tokens if rule.accepts(self.text + rule.vocabulary.joined(tokens)) else None

    def _search(self) -> list[int] | None:
        data = self.output.rule.complete_text(self.text or b"")
        if data is None:
            return None
        tokens = self._spell(data)
        return tokens if self._text_of(tokens) == data else None

    def _spell(self, data: bytes) -> list[int]:
        first_after = self.output.first_after if self.text is None else None
        return self.output.rule.vocabulary.spell(data, first_after) if data else []

    def _text_of(self, next_tokens: Sequence[int]) -> bytes:
        data = self.output.rule.vocabulary.joined(next_tokens)
        return data.removeprefix(b" ") if self.text is None else data
