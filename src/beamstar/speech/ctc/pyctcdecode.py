"""The calls of pyctcdecode 0.5, with its scores, on our kernels.

Its results depend on some habits that our own `CtcDecoder` does not share: hotwords are split into
words, a text that ends in a space is charged for one more unknown word, and the frames of a word
are those of the last path that was merged.
"""

import math
from collections.abc import Collection, Iterable
from functools import lru_cache, partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from beamstar._support.options import (
    check_flag,
    check_many,
    check_number,
    check_whole,
    checks_names,
)
from beamstar._support.parallel import count_jobs, ordered_map
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.word_scorer import empty_context, start_context
from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.speech.ctc.beam import Ending, PrefixBeam
from beamstar.speech.ctc.decoder import (
    BEAM_PRUNE_LOGP,
    BEAM_WIDTH,
    BOOST_WEIGHT,
    LOG_TEN,
    TOKEN_MIN_LOGP,
    CtcOptions,
)
from beamstar.speech.ctc.folders import LmSettings, SavedLanguageModel, read_folder, write_folder
from beamstar.speech.ctc.hotwords import Hotwords, compile_hotwords
from beamstar.speech.ctc.kernels.records import CtcRules, CtcTables
from beamstar.speech.ctc.lexicon import lexicon_of

LmState: TypeAlias = tuple[int, ...] | None
TimedWords: TypeAlias = list[tuple[str, tuple[int, int]]]
OutputBeam: TypeAlias = tuple[str, LmState, TimedWords, float, float]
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
        kenlm_model_path: Any n-gram model that beamstar opens, or `"default"`; not a KenLM binary.
            Its case need not be the labels'.
        unigrams: The words that count as known; None means all of the model's.
        alpha: The weight of the language model.
        beta: What each word adds, if there is a language model.
        unk_score_offset: Added to an unknown word's log-probability, in base 10.
        lm_score_boundary: Whether a text is scored between `<s>` and `</s>`.
    """
    alphabet = Alphabet(labels)
    if unigrams is not None:
        check_many("unigrams", unigrams)
    lm = None if kenlm_model_path is None else load_ngram(kenlm_model_path)
    decoder = BeamSearchDecoderCTC(alphabet, lm, None if unigrams is None else list(unigrams))
    decoder.reset_params(alpha, beta, unk_score_offset, lm_score_boundary)
    return decoder


class BeamSearchDecoderCTC:
    """What `build_ctcdecoder` gives. Its methods take pyctcdecode's arguments.

    `logits` is [frames, labels]. `beam_prune_logp` drops prefixes so far below the best, and
    `token_min_logp` labels below that log-probability. Each word of `hotwords` adds
    `hotword_weight`. `prune_history` keeps only the best of the prefixes that end in the same
    words. `lm_start_state` is the second item of an earlier beam. A batch runs on all cores,
    whatever its `pool`.
    """

    def __init__(self, alphabet: Alphabet, lm: NgramModel | None, known: list[str] | None) -> None:
        self._alphabet, self._lm, self._known = alphabet, lm, known
        self._lexicon = lexicon_of(lm, alphabet, known)
        self._start = start_context(self._lexicon.ngrams)
        self._hotwords = lru_cache(8)(partial(_compile, alphabet))
        self._weights = {"alpha": 0.0, "beta": 0.0, "unk_score_offset": 0.0}
        self._scores_boundary = True

    def reset_params(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        unk_score_offset: float | None = None,
        lm_score_boundary: bool | None = None,
    ) -> None:
        """Change those of `build_ctcdecoder`'s settings that are not None."""
        given = {"alpha": alpha, "beta": beta, "unk_score_offset": unk_score_offset}
        check_flag("lm_score_boundary", lm_score_boundary)
        self._weights |= {
            n: check_number(n, value) for n, value in given.items() if value is not None
        }
        if lm_score_boundary is not None:
            self._scores_boundary = bool(lm_score_boundary)

    @property
    def lm(self) -> NgramModel | None:
        """The language model, if there is one."""
        return self._lm

    @property
    def weights(self) -> tuple[float, float]:
        """`alpha` and `beta`."""
        return self._weights["alpha"], self._weights["beta"]

    def with_weights(self, alpha: float, beta: float) -> Self:
        """The same decoder with another `alpha` and `beta`. Nothing is compiled again."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), _weights=dict(self._weights))
        changed.reset_params(alpha, beta)
        return changed

    def decode(
        self,
        logits: ArrayLike,
        beam_width: int = BEAM_WIDTH,
        beam_prune_logp: float = BEAM_PRUNE_LOGP,
        token_min_logp: float = TOKEN_MIN_LOGP,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = BOOST_WEIGHT,
        lm_start_state: LmState = None,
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
        lm_start_state: LmState = None,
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
        """Write the labels, the settings and the model, as ARPA, to a folder of pyctcdecode's."""
        lm = None if self._lm is None else SavedLanguageModel(self._lm, self._known, self._settings)
        write_folder(filepath, self._alphabet, lm)

    @classmethod
    def load_from_dir(cls, filepath: FilePath, unigram_encoding: str | None = None) -> Self:
        """The decoder that `save_to_dir` or pyctcdecode wrote, unless with a KenLM binary."""
        alphabet, lm = read_folder(filepath, unigram_encoding)
        if lm is None:
            return cls(alphabet, None, None)
        decoder = cls(alphabet, lm.model, lm.known)
        decoder.reset_params(*lm.settings)
        return decoder

    def cleanup(self) -> None:
        """Nothing: the model is freed with the decoder."""

    def __reduce__(self) -> tuple[object, ...]:
        return build_ctcdecoder, (self._alphabet.labels, self._lm, self._known, *self._settings)

    @property
    def _settings(self) -> LmSettings:
        alpha, beta, offset = self._weights.values()
        return alpha, beta, offset, self._scores_boundary

    def _call(
        self,
        beam_width: int,
        beam_prune_logp: float,
        token_min_logp: float,
        prune_history: bool,
        hotwords: Iterable[str] | None,
        hotword_weight: float,
        lm_start_state: LmState = None,
    ) -> _Call:
        if beam_prune_logp != -math.inf:
            check_number("beam_prune_logp", beam_prune_logp, -1e300, 0)
        if token_min_logp != -math.inf:
            check_number("token_min_logp", token_min_logp)
        offset = self._weights["unk_score_offset"]
        rules = CtcRules(
            alpha=self._weights["alpha"],
            beta=self._weights["beta"],
            unknown=offset * LOG_TEN,
            unknown_start=offset,
            has_lm=self._lm is not None,
            scores_end=self._scores_boundary,
            width=check_whole("beam_width", beam_width, 1, 2**31),
            margin=-float(beam_prune_logp),
            least_log_prob=float(token_min_logp),
            recombines=bool(prune_history),
            most_gain=math.nan,
            like_pyctcdecode=True,
        )
        check_many("hotwords", hotwords := () if hotwords is None else hotwords)
        try:
            words = " ".join(hotwords)
        except TypeError:
            raise BeamstarError("hotwords must be a list of strings") from None
        compiled = self._hotwords(words, check_number("hotword_weight", hotword_weight))
        tables = CtcTables(self._alphabet.table, self._lexicon, compiled)
        return _Call(rules, tables, self._context(lm_start_state))

    def _context(self, state: LmState) -> np.ndarray:
        ngrams = self._lexicon.ngrams
        start = self._start if self._scores_boundary else empty_context(ngrams)
        if state is None or self._lm is None:
            return start
        if not (
            isinstance(state, tuple)
            and len(state) == len(start) > state[0] >= 0
            and all(-1 <= node < len(ngrams.backoff) for node in state[1:])
        ):
            raise BeamstarError("lm_start_state must be the state in a beam from this decoder")
        return np.array(state)

    def _search(self, call: _Call, logits: ArrayLike) -> tuple[PrefixBeam, list[Ending]]:
        frames = self._alphabet.log_probs(logits)
        beam = PrefixBeam(call.rules, call.tables, self._alphabet.pieces, call.context)
        beam.feed(np.maximum(frames, _LEAST_LOG_PROB, out=frames))
        endings = beam.endings()
        if self._lm is not None:
            self._lm.check_unchanged()
        return beam, endings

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
                state = None if self._lm is None else beam.context_of(ending)
                beams.append((spelled.text, state, words, ending.log_prob, ending.score))
        return beams


def _compile(alphabet: Alphabet, words: str, weight: float) -> Hotwords:
    return compile_hotwords(dict.fromkeys(words.split(), weight), alphabet, recase=False)
