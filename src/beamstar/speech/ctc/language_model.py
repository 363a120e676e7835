"""pyctcdecode's `LanguageModel`: an n-gram model with its weights and its list of known words."""

import json
import os
from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Protocol, Self, TypeAlias, cast

import numpy as np

from beamstar._support.options import check_flag, check_many, check_number
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, read_lines, read_text
from beamstar.io.writing import write_atomically
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.word_tables import empty_context, is_context, start_context, step
from beamstar.ngram.text import MARKERS, encode
from beamstar.ngram.trie import END, UNKNOWN
from beamstar.speech.ctc.decoder import LOG_TEN, CtcOptions
from beamstar.speech.ctc.kernels.words import USUAL_WORD_LENGTH

LmState: TypeAlias = tuple[int, ...]

_SETTINGS, _WORDS = "attrs.json", "unigrams.txt"
_WEIGHTS = ("alpha", "beta", "unk_score_offset")
_ATTRIBUTES = (*_WEIGHTS, "score_boundary")


class KenlmModel(Protocol):
    """What we use of a `kenlm.Model`."""

    path: bytes


class LanguageModel:
    """The language model of a `BeamSearchDecoderCTC`. Its weights are attributes, and may be set.

    Args:
        kenlm_model: An n-gram model, its file, `"default"`, or a `kenlm.Model`.
        unigrams: The words that count as known. If there are none, the model's words are known,
            but every word is charged `unk_score_offset` until it ends.
        alpha: The weight of the language model.
        beta: What each word adds.
        unk_score_offset: Added to an unknown word's log-probability, in base 10.
        score_boundary: Whether a text is scored between `<s>` and `</s>`.
    """

    def __init__(
        self,
        kenlm_model: NgramModel | FilePath | KenlmModel,
        unigrams: Collection[str] | None = None,
        alpha: float = CtcOptions.alpha,
        beta: float = CtcOptions.beta,
        unk_score_offset: float = CtcOptions.unk_score_offset,
        score_boundary: bool = True,
    ) -> None:
        self.alpha, self.beta, self.unk_score_offset = alpha, beta, unk_score_offset
        self.score_boundary = score_boundary
        self._weights()
        check_many("unigrams", unigrams := () if unigrams is None else unigrams)
        if isinstance(path := getattr(kenlm_model, "path", None), bytes):
            kenlm_model = os.fsdecode(path)
        self.model = model = load_ngram(cast(NgramModel | FilePath, kenlm_model))
        self.unigrams = unigrams if unigrams is model.vocabulary else frozenset(unigrams)

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self.model.order

    @property
    def serializable_attrs(self) -> dict[str, float | bool]:
        """The four weights, as `attrs.json` holds them."""
        weights = {name: float(getattr(self, name)) for name in _WEIGHTS}
        return weights | {"score_boundary": bool(self.score_boundary)}

    def reset_params(self, **params: float | bool | None) -> None:
        """Set each of the four weights that is given, and is not None."""
        check_flag("score_boundary", params.get("score_boundary"))
        for name in _ATTRIBUTES:
            if (value := params.get(name)) is not None:
                if name in _WEIGHTS and not isinstance(value, Real):
                    raise BeamstarError(f"{name} must be a number, not {value!r:.60}")
                setattr(self, name, value)

    def get_start_state(self) -> LmState:
        """The state before a text's first word."""
        context = start_context if self.score_boundary else empty_context
        return tuple(context(self.model.word_tables).tolist())

    def score(
        self, prev_state: LmState, word: str, is_last_word: bool = False
    ) -> tuple[float, LmState]:
        """What a word adds to a text's score, and the state after it."""
        self._check_state(prev_state)
        tables, context = self.model.word_tables, np.array(prev_state)
        id = self.model.vocabulary.find(word) or UNKNOWN
        log_prob = step(tables, context, id, context)
        if id == UNKNOWN or (self._known and word not in self.unigrams):
            log_prob += self.unk_score_offset * LOG_TEN
        if is_last_word and self.score_boundary:
            log_prob += step(tables, context, END, context.copy())
        return self.alpha * log_prob + self.beta, tuple(context.tolist())

    def score_partial_token(self, partial_token: str) -> float:
        """The look-ahead score of a word under way."""
        place = bisect_left(self._known, partial_token)
        if place < len(self._known) and self._known[place].startswith(partial_token):
            return 0.0
        return self.unk_score_offset * max(1, len(partial_token) / USUAL_WORD_LENGTH)

    def save_to_dir(self, filepath: FilePath, unigram_encoding: str | None = None) -> None:
        """Write the weights, the known words and the model to a folder that exists.

        A KenLM binary is copied, and any other model is written as ARPA.
        """
        self._weights()
        if self.model.binary:
            _write(Path(filepath, "model.bin"), self.model.word_tables.binary.data.data)
        else:
            self.model.save(Path(filepath, "model.arpa"))
        lines = "".join(f"{word}\n" for word in sorted(self.unigrams) if word not in MARKERS)
        _write(
            Path(filepath, _WORDS),
            lines.encode(unigram_encoding) if unigram_encoding else encode(lines),
        )
        _write(Path(filepath, _SETTINGS), json.dumps(self.serializable_attrs).encode())

    @staticmethod
    def parse_directory_contents(filepath: FilePath) -> dict[str, str]:
        """The paths of a saved model's `json_attrs`, `unigrams` and `kenlm` file."""
        folder = Path(filepath)
        if missing := [name for name in (_SETTINGS, _WORDS) if not (folder / name).is_file()]:
            raise BeamstarError(f"{folder} is not a saved language model: it has no {missing[0]}")
        models = [
            file
            for file in sorted(folder.iterdir())
            if file.name not in (_SETTINGS, _WORDS) and not file.name.startswith((".", "__"))
        ]
        if not models:
            raise BeamstarError(f"{folder} holds no language model, such as an ARPA file")
        model = min(
            models, key=lambda f: (".arpa" not in f.suffixes, f.suffix not in (".bin", ".binary"))
        )
        paths = {"json_attrs": folder / _SETTINGS, "unigrams": folder / _WORDS, "kenlm": model}
        return {name: str(path) for name, path in paths.items()}

    @classmethod
    def load_from_dir(cls, filepath: FilePath, unigram_encoding: str | None = None) -> Self:
        """The model that `save_to_dir` or pyctcdecode wrote."""
        paths = cls.parse_directory_contents(filepath)
        text = read_text(paths["json_attrs"])
        try:
            settings = [json.loads(text)[name] for name in _ATTRIBUTES]
        except (ValueError, LookupError, TypeError, RecursionError):
            expected = f"expected a JSON object with {', '.join(_ATTRIBUTES)}"
            raise BeamstarError(f"{paths['json_attrs']}: {expected}") from None
        unigrams = list(read_lines(paths["unigrams"], encoding=unigram_encoding))
        return cls(NgramModel.load(paths["kenlm"]), unigrams, *settings)

    def __reduce__(self) -> tuple[object, ...]:
        unigrams = None if self.unigrams is self.model.vocabulary else self.unigrams
        return _rebuilt, (self.model, unigrams, *(getattr(self, name) for name in _ATTRIBUTES))

    @cached_property
    def _known(self) -> list[str]:
        return sorted(word for word in self.unigrams if word in self.model.vocabulary)

    def _weights(self, share: float = 1) -> tuple[float, ...]:
        """A row of `WEIGHTS`, for a model that gives such a share of the score."""
        alpha, beta, offset = (check_number(name, getattr(self, name)) for name in _WEIGHTS)
        check_flag("score_boundary", self.score_boundary)
        end = alpha * bool(self.score_boundary)
        return alpha * share, beta * share, offset * LOG_TEN, offset * share, end * share, 0, 0

    def _check_state(self, state: object) -> None:
        is_numbers = isinstance(state, tuple) and all(isinstance(each, int) for each in state)
        if not (is_numbers and is_context(self.model.word_tables, cast(LmState, state))):
            raise BeamstarError("lm_start_state must be the state in a beam from this decoder")


class MultiLanguageModel:
    """Several language models for one `BeamSearchDecoderCTC`. A text gets the mean of their scores.

    Args:
        language_models: Two or more.
    """

    def __init__(self, language_models: Iterable[LanguageModel]) -> None:
        self.members = members = tuple(language_models)
        if len(members) < 2 or not all(isinstance(each, LanguageModel) for each in members):
            raise BeamstarError("MultiLanguageModel takes a list of two or more LanguageModel")

    @property
    def order(self) -> int:
        """The highest of theirs."""
        return max(member.order for member in self.members)

    def reset_params(self, **params: float | bool | None) -> None:
        """Set the weights of each."""
        for member in self.members:
            member.reset_params(**params)

    def get_start_state(self) -> LmState:
        """Their states before a text's first word, end to end."""
        return tuple(node for member in self.members for node in member.get_start_state())

    def score(
        self, prev_state: LmState, word: str, is_last_word: bool = False
    ) -> tuple[float, LmState]:
        """The mean of what a word adds under each, and the state after it."""
        pairs = zip(self.members, self._split(prev_state), strict=True)
        scored = [member.score(state, word, is_last_word) for member, state in pairs]
        return fmean(score for score, _ in scored), sum((state for _, state in scored), ())

    def score_partial_token(self, partial_token: str) -> float:
        """The mean of their look-ahead scores."""
        return fmean(member.score_partial_token(partial_token) for member in self.members)

    def _split(self, state: LmState) -> list[LmState]:
        """Each one's own state. What is not a tuple is passed on, for them to refuse."""
        starts = accumulate((len(each.get_start_state()) for each in self.members[:-1]), initial=0)
        spans = pairwise([*starts, None])
        return [state[start:stop] if isinstance(state, tuple) else state for start, stop in spans]

    def _check_state(self, state: LmState) -> None:
        for member, own in zip(self.members, self._split(state), strict=True):
            member._check_state(own)


def _rebuilt(
    model: NgramModel, unigrams: Collection[str] | None, *settings: float
) -> LanguageModel:
    return LanguageModel(model, model.vocabulary if unigrams is None else unigrams, *settings)  # type: ignore[arg-type]


def _write(path: Path, data: bytes | memoryview) -> None:
    with write_atomically(path) as stream:
        stream.write(data)
