"""The calls of pyctcdecode 0.5, with its scores, on our kernels.

Its results depend on some habits that our own `CtcDecoder` does not share: words end only at
spaces, hotwords are split into words, a text that ends in a space is charged for one more unknown
word, and the frames of a word are those of the last path that was merged.
"""

import copy
import math
import os
from collections.abc import Collection, Iterable
from functools import lru_cache, partial
from typing import ClassVar, NamedTuple, Self, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from beamstar._support.options import check_many, check_number, check_whole, checks_names
from beamstar._support.parallel import count_jobs, ordered_map
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.speech.ctc.beam import Ending, PrefixBeam, Spelled
from beamstar.speech.ctc.decoder import (
    BEAM_PRUNE_LOGP,
    BEAM_WIDTH,
    BOOST_WEIGHT,
    TOKEN_MIN_LOGP,
    CtcOptions,
)
from beamstar.speech.ctc.folders import download_folder, find_parts, read_folder, write_folder
from beamstar.speech.ctc.hotwords import Hotwords, compile_hotwords
from beamstar.speech.ctc.kernels.records import WEIGHTS, CtcRules, CtcTables
from beamstar.speech.ctc.language_model import LanguageModel, LmState, MultiLanguageModel
from beamstar.speech.ctc.lexicon import lexicon_like_pyctcdecode

TimedWords: TypeAlias = list[tuple[str, tuple[int, int]]]
OutputBeam: TypeAlias = tuple[str, LmState | None, TimedWords, float, float]
"""The text, the language model's state, each word's frames, the acoustic score, the whole score."""

_LEAST_LOG_PROB = math.log(1e-15)


class _Call(NamedTuple):
    """The checked arguments of one call, which a batch shares."""

    rules: CtcRules
    tables: CtcTables
    context: np.ndarray


@checks_names
def build_ctcdecoder(
    labels: Iterable[str],
    kenlm_model_path: NgramModel | FilePath | None = None,
    unigrams: Collection[str] | None = None,
    alpha: float = CtcOptions.alpha,
    beta: float = CtcOptions.beta,
    unk_score_offset: float = CtcOptions.unk_score_offset,
    lm_score_boundary: bool = True,
) -> "BeamSearchDecoderCTC":
    """A decoder that stands in for pyctcdecode's, in transformers' speech pipeline too.

    Args:
        labels: The label of each column, as for `search`.
        kenlm_model_path: Any n-gram model that beamstar opens, or `"default"`. Its case need not be
            the labels'.
        unigrams: The words that count as known. None means all of the model's; but for a KenLM
            binary it means what it does for `LanguageModel`, as in pyctcdecode.
        alpha: The weight of the language model.
        beta: What each word adds, if there is a language model.
        unk_score_offset: Added to an unknown word's log-probability, in base 10.
        lm_score_boundary: Whether a text is scored between `<s>` and `</s>`.
    """
    alphabet = Alphabet(labels)
    if kenlm_model_path is None:
        return BeamSearchDecoderCTC(alphabet)
    model = load_ngram(kenlm_model_path)
    known = model.vocabulary if unigrams is None and not model.binary else unigrams
    lm = LanguageModel(model, known, alpha, beta, unk_score_offset, lm_score_boundary)
    return BeamSearchDecoderCTC(alphabet, lm)


class BeamSearchDecoderCTC:
    """What `build_ctcdecoder` gives. Its methods take pyctcdecode's arguments.

    `logits` is [frames, labels]. `beam_prune_logp` drops prefixes so far below the best, and
    `token_min_logp` labels below that log-probability. Each word of `hotwords` adds
    `hotword_weight`. `prune_history` keeps only the best of the prefixes that end in the same
    words. `lm_start_state` is the second item of an earlier beam. A batch runs on all cores,
    whatever its `pool`.

    Args:
        alphabet: What each column of the logits writes.
        language_model: None decodes by the logits and the hotwords alone.
    """

    model_container: ClassVar[WeakValueDictionary[bytes, LanguageModel | MultiLanguageModel]] = (
        WeakValueDictionary()
    )
    """The language model of each decoder that is in use, under its `_model_key`."""

    def __init__(
        self, alphabet: Alphabet, language_model: LanguageModel | MultiLanguageModel | None = None
    ) -> None:
        if not isinstance(alphabet, Alphabet):
            raise BeamstarError("the alphabet must be a beamstar.ctc.Alphabet")
        if not isinstance(language_model, LanguageModel | MultiLanguageModel | None):
            raise BeamstarError("the language model must be a beamstar.ctc.LanguageModel")
        self._alphabet, self._hotwords = alphabet, lru_cache(8)(partial(_compile, alphabet))
        self._use(language_model)
        models = [(member.model, member.unigrams) for member in self._members]
        self._lexicon = lexicon_like_pyctcdecode(models, alphabet)

    def _use(self, lm: LanguageModel | MultiLanguageModel | None) -> None:
        self._language_model, self._model_key = lm, os.urandom(16)
        self._members: tuple[LanguageModel, ...] = ()
        if lm is not None:
            self._members = lm.members if isinstance(lm, MultiLanguageModel) else (lm,)
            self.model_container[self._model_key] = lm

    def reset_params(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        unk_score_offset: float | None = None,
        lm_score_boundary: bool | None = None,
    ) -> None:
        """Change those of `build_ctcdecoder`'s settings that are not None."""
        weights = {"alpha": alpha, "beta": beta, "unk_score_offset": unk_score_offset}
        for member in self._members:
            member.reset_params(**weights, score_boundary=lm_score_boundary)

    @property
    def lm(self) -> NgramModel | None:
        """The n-gram model, if there is one and no more."""
        return self._members[0].model if len(self._members) == 1 else None

    @property
    def weights(self) -> tuple[float, float]:
        """`alpha` and `beta`."""
        first = self._members[0] if self._members else CtcOptions()
        return first.alpha, first.beta

    def with_weights(self, alpha: float, beta: float) -> Self:
        """The same decoder with another `alpha` and `beta`. Nothing is compiled again."""
        changed, members = object.__new__(type(self)), list(map(copy.copy, self._members))
        vars(changed).update(vars(self))
        changed._use(MultiLanguageModel(members) if len(members) > 1 else next(iter(members), None))
        changed.reset_params(check_number("alpha", alpha), check_number("beta", beta))
        return changed

    def decode(
        self,
        logits: ArrayLike,
        beam_width: int = BEAM_WIDTH,
        beam_prune_logp: float = BEAM_PRUNE_LOGP,
        token_min_logp: float = TOKEN_MIN_LOGP,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = BOOST_WEIGHT,
        lm_start_state: LmState | None = None,
    ) -> str:
        """The best text."""
        pruning = beam_width, beam_prune_logp, token_min_logp, True
        return self._text(self._call(*pruning, hotwords, hotword_weight, lm_start_state), logits)

    def decode_beams(
        self,
        logits: ArrayLike,
        beam_width: int = BEAM_WIDTH,
        beam_prune_logp: float = BEAM_PRUNE_LOGP,
        token_min_logp: float = TOKEN_MIN_LOGP,
        prune_history: bool = False,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = BOOST_WEIGHT,
        lm_start_state: LmState | None = None,
    ) -> list[OutputBeam]:
        """Each text in the last beam, best first, as `(text, lm_state, [(word, (start, stop))],
        logit_score, lm_score)`."""
        pruning = beam_width, beam_prune_logp, token_min_logp, prune_history
        return self._beams(self._call(*pruning, hotwords, hotword_weight, lm_start_state), logits)

    def decode_batch(
        self,
        pool: object,
        logits_list: Iterable[ArrayLike],
        beam_width: int = BEAM_WIDTH,
        beam_prune_logp: float = BEAM_PRUNE_LOGP,
        token_min_logp: float = TOKEN_MIN_LOGP,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = BOOST_WEIGHT,
    ) -> list[str]:
        """`decode` for each matrix."""
        call = self._call(
            beam_width, beam_prune_logp, token_min_logp, True, hotwords, hotword_weight
        )
        return list(ordered_map(partial(self._text, call), logits_list, count_jobs(), ahead=4))

    def decode_beams_batch(
        self,
        pool: object,
        logits_list: Iterable[ArrayLike],
        beam_width: int = BEAM_WIDTH,
        beam_prune_logp: float = BEAM_PRUNE_LOGP,
        token_min_logp: float = TOKEN_MIN_LOGP,
        prune_history: bool = False,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = BOOST_WEIGHT,
    ) -> list[list[tuple[str, TimedWords, float, float]]]:
        """`decode_beams` for each matrix, without the language model's states."""
        pruning = beam_width, beam_prune_logp, token_min_logp, prune_history
        decode = partial(self._beams, self._call(*pruning, hotwords, hotword_weight))
        batch = ordered_map(decode, logits_list, count_jobs(), ahead=4)
        return [[(beam[0], *beam[2:]) for beam in beams] for beams in batch]

    def save_to_dir(self, filepath: FilePath) -> None:
        """Write the labels, the weights and the model to a folder of pyctcdecode's layout."""
        if isinstance(self._language_model, MultiLanguageModel):
            raise BeamstarError("a folder holds one language model: save each by itself")
        write_folder(filepath, self._alphabet, self._language_model)

    @staticmethod
    def parse_directory_contents(filepath: FilePath) -> dict[str, str | None]:
        """The paths of a saved decoder's `alphabet` and `language_model`."""
        alphabet, lm = find_parts(filepath)
        return {"alphabet": str(alphabet), "language_model": None if lm is None else str(lm)}

    @classmethod
    def load_from_dir(cls, filepath: FilePath, unigram_encoding: str | None = None) -> Self:
        """The decoder that `save_to_dir` or pyctcdecode wrote."""
        return cls(*read_folder(filepath, unigram_encoding))

    @classmethod
    def load_from_hf_hub(
        cls, model_id: str, cache_dir: FilePath | None = None, **options: object
    ) -> Self:
        """The decoder of a repository on the Hub. `options` go to `snapshot_download`."""
        return cls.load_from_dir(download_folder(model_id, cache_dir=cache_dir, **options))

    def cleanup(self) -> None:
        """Take the model out of `model_container`. It is freed with the decoder in any case."""
        self.model_container.pop(self._model_key, None)

    @classmethod
    def clear_class_models(cls) -> None:
        """Empty `model_container`."""
        cls.model_container.clear()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._alphabet, self._language_model)

    def _call(
        self,
        beam_width: int,
        beam_prune_logp: float,
        token_min_logp: float,
        prune_history: bool,
        hotwords: Iterable[str] | None,
        hotword_weight: float,
        lm_start_state: LmState | None = None,
    ) -> _Call:
        if beam_prune_logp != -math.inf:
            check_number("beam_prune_logp", beam_prune_logp, -1e300, 0)
        if token_min_logp != -math.inf:
            check_number("token_min_logp", token_min_logp)
        members = self._members
        rules = CtcRules(
            weights=np.array([member._weights(1 / len(members)) for member in members], WEIGHTS),
            has_lm=bool(members),
            width=check_whole("beam_width", beam_width, 1, 2**31),
            margin=-float(beam_prune_logp),
            least_log_prob=float(token_min_logp),
            recombines=bool(prune_history),
            most_gain=math.nan,
            like_pyctcdecode=True,
            history=max([1, *(member.order - 1 for member in members)]),
        )
        check_many("hotwords", hotwords := () if hotwords is None else hotwords)
        try:
            words = " ".join(hotwords)
        except TypeError:
            raise BeamstarError("hotwords must be a list of strings") from None
        compiled = self._hotwords(words, check_number("hotword_weight", hotword_weight))
        tables = CtcTables(self._alphabet.table_like_pyctcdecode, self._lexicon, compiled)
        return _Call(rules, tables, self._context(lm_start_state))

    def _context(self, state: LmState | None) -> np.ndarray:
        if (lm := self._language_model) is None:
            return np.array([0])
        if state is None:
            return np.array(lm.get_start_state())
        lm._check_state(state)
        return np.array(state)

    def _search(self, call: _Call, logits: ArrayLike) -> tuple[PrefixBeam, list[Ending]]:
        frames = self._alphabet.log_probs(logits)
        beam = PrefixBeam(call.rules, call.tables, self._alphabet.pieces, call.context)
        beam.feed(np.maximum(frames, _LEAST_LOG_PROB, out=frames))
        endings = beam.endings()
        for member in self._members:
            member.model.check_unchanged()
        return beam, endings

    def _best(self, logits: ArrayLike, beam_width: int = BEAM_WIDTH) -> Spelled:
        """The text of `decode`, with its frames."""
        call = self._call(beam_width, BEAM_PRUNE_LOGP, TOKEN_MIN_LOGP, True, None, BOOST_WEIGHT)
        beam, endings = self._search(call, logits)
        return beam.spell(endings[0])

    def _text(self, call: _Call, logits: ArrayLike) -> str:
        beam, endings = self._search(call, logits)
        return beam.spell(endings[0]).text

    def _beams(self, call: _Call, logits: ArrayLike) -> list[OutputBeam]:
        beam, endings = self._search(call, logits)
        beams: list[OutputBeam] = []
        for ending in endings:
            if ending.score >= endings[0].score - call.rules.margin:
                spelled = beam.spell(ending)
                words = [(word, (start, stop)) for word, start, stop in spelled.timed_words]
                state = beam.context_of(ending) if self._members else None
                beams.append((spelled.text, state, words, ending.log_prob, ending.score))
        return beams


def _compile(alphabet: Alphabet, words: str, weight: float) -> Hotwords:
    return compile_hotwords(words.split(), weight, alphabet)
