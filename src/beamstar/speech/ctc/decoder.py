"""Our own CTC calls: `search`, and a `CtcDecoder` for batches and streams."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar._support.options import Checked, check_flag, check_number, check_whole, checks_names
from beamstar._support.parallel import count_jobs, ordered_map
from beamstar.io.files import FilePath
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.word_tables import start_context
from beamstar.search.options import MAX_WIDTH
from beamstar.search.result import Hypothesis, Result
from beamstar.speech.ctc import forward
from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.speech.ctc.beam import Ending, PrefixBeam, Spelled, WordFrames
from beamstar.speech.ctc.hotwords import compile_boosts
from beamstar.speech.ctc.kernels.records import WEIGHTS, CtcRules, CtcTables
from beamstar.speech.ctc.lexicon import lexicon_of
from beamstar.speech.fusion import reliability
from beamstar.speech.options import CTC_DEFAULTS
from beamstar.steering.phrases import BoostedPhrases, weights_of

LOG_TEN = math.log(10)

# pyctcdecode's defaults, so that settings tuned for one serve the other.
BEAM_WIDTH = CTC_DEFAULTS.beam_width
BEAM_PRUNE_LOGP = -10.0
TOKEN_MIN_LOGP = -5.0
BOOST_WEIGHT = CTC_DEFAULTS.boost_weight

_MOST_LABELLINGS = 2**17
"""A matrix that can write no more label sequences than this is searched whole."""
_ROUNDING = 1e-9
_MOST_CONTEXT_GAIN = 8.0  # See `speech/fusion.py`. On LJ Speech, less gains less and is no safer.


@dataclass(frozen=True, kw_only=True)
class CtcOptions(Checked):
    """`search` explains each."""

    alpha: float = CTC_DEFAULTS.lm_weight
    beta: float = 1.5
    unk_score_offset: float = -10.0
    temper_lm: bool = False
    beam_width: int | None = None
    beam_prune_logp: float | None = None
    token_min_logp: float | None = None
    n_best: int = 1

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 0, 1000)
        check_number("beta", self.beta, -1000, 1000)
        check_number("unk_score_offset", self.unk_score_offset, -1e6, 0)
        check_flag("temper_lm", self.temper_lm)
        check_whole("n_best", self.n_best, 1, MAX_WIDTH)
        if self.beam_width is not None:
            check_whole("beam_width", self.beam_width, 1, MAX_WIDTH)
        for name in ("beam_prune_logp", "token_min_logp"):
            if getattr(self, name) not in (None, -math.inf):
                check_number(name, getattr(self, name), -1e300, 0)


@dataclass(frozen=True, kw_only=True)
class CtcHypothesis(Hypothesis):
    """A text. `tokens` are the label ids of one way to spell it, `log_prob` is the acoustic
    model's, and `score` adds the language model and the boosts."""

    words: tuple[WordFrames, ...] = ()
    """Each word, with its frames."""

    def to_dict(self) -> dict[str, object]:
        return {**super().to_dict(), "words": [word._asdict() for word in self.words]}


@checks_names
def search(
    log_probs: ArrayLike,
    labels: Iterable[str] | Mapping[str, int],
    lm: NgramModel | FilePath | None = None,
    *,
    boost: BoostedPhrases = (),
    boost_weight: float = BOOST_WEIGHT,
    alpha: float = CtcOptions.alpha,
    beta: float = CtcOptions.beta,
    unk_score_offset: float = CtcOptions.unk_score_offset,
    beam_width: int | None = CtcOptions.beam_width,
    beam_prune_logp: float | None = CtcOptions.beam_prune_logp,
    token_min_logp: float | None = CtcOptions.token_min_logp,
    n_best: int = CtcOptions.n_best,
    temper_lm: bool = CtcOptions.temper_lm,
) -> Result:
    """The best texts for one CTC output. To decode many, make a `CtcDecoder` once.

    A text scores the log of the summed probability of its paths; with `lm`, plus `alpha` times its
    log-probability as a sentence and `beta` for each word; plus the weight of each boosted phrase
    in it. A matrix of a few frames is searched whole, unless pruning is asked for.

    Args:
        log_probs: [frames, labels]: log-probabilities, logits or probabilities.
        labels: The label of each column, or a tokenizer's vocabulary. The blank is `""` or
            `<pad>`, or else an extra last column. `|` is a space; `▁` and `##` mark subwords.
        lm: An n-gram model, its file, or `"default"`. Its case need not be the labels'.
        boost: Phrases to favour, or the weight of each. One counts only as whole words, and
            also in the plural.
        boost_weight: What a phrase with no weight of its own adds to the score.
        alpha: The weight of the language model.
        beta: What each word adds, if there is a language model.
        unk_score_offset: Added to an unknown word's log-probability, in base 10, unless it ends a
            boosted phrase.
        beam_width: The most prefixes that are kept; None means 100, or 4 times `n_best`.
        beam_prune_logp: Drop prefixes this far below the best; None means -10, or with `n_best`
            above 1, none.
        token_min_logp: Try no label below this log-probability but a frame's best; None means -5,
            or with `n_best` above 1, -10.
        n_best: The number of texts.
        temper_lm: Rely less on a small language model, as `transcribe` does: take from it mostly
            which words follow which, and little of how common they are.

    Returns:
        A `Result` of `CtcHypothesis`. Scores are exact, but for over two minutes or so of speech,
        where they count only the paths that the beam kept.
    """
    decoder = CtcDecoder(
        labels,
        lm,
        boost=boost,
        boost_weight=boost_weight,
        alpha=alpha,
        beta=beta,
        unk_score_offset=unk_score_offset,
        beam_width=beam_width,
        beam_prune_logp=beam_prune_logp,
        token_min_logp=token_min_logp,
        n_best=n_best,
        temper_lm=temper_lm,
    )
    return decoder.search(log_probs)


class CtcDecoder:
    """Labels, a language model and boosts, compiled once. Threads can share it.

    Args:
        labels: As for `search`, and so are the rest.
        lm: An n-gram model, its file, or `"default"`.
        boost: Phrases to favour, or the weight of each.
        boost_weight: What a phrase with no weight of its own adds to the score.
        alpha: The weight of the language model.
        beta: What each word adds, if there is a language model.
        unk_score_offset: Added to an unknown word's log-probability, in base 10.
        beam_width: The most prefixes that are kept.
        beam_prune_logp: Drop prefixes this far below the best.
        token_min_logp: Try no label below this log-probability but a frame's best.
        n_best: The number of texts.
        temper_lm: Rely less on a small language model.
    """

    @checks_names
    def __init__(
        self,
        labels: Iterable[str] | Mapping[str, int],
        lm: NgramModel | FilePath | None = None,
        *,
        boost: BoostedPhrases = (),
        boost_weight: float = BOOST_WEIGHT,
        alpha: float = CtcOptions.alpha,
        beta: float = CtcOptions.beta,
        unk_score_offset: float = CtcOptions.unk_score_offset,
        beam_width: int | None = CtcOptions.beam_width,
        beam_prune_logp: float | None = CtcOptions.beam_prune_logp,
        token_min_logp: float | None = CtcOptions.token_min_logp,
        n_best: int = CtcOptions.n_best,
        temper_lm: bool = CtcOptions.temper_lm,
    ) -> None:
        self.options = CtcOptions.among(locals())
        self.alphabet = alphabet = Alphabet(labels)
        weights = weights_of(() if boost is None else boost, boost_weight)
        self.lm = None if lm is None else load_ngram(lm)
        lexicon = lexicon_of(self.lm, alphabet)
        self._tables = CtcTables(alphabet.table, lexicon, compile_boosts(weights, alphabet))
        self._start = start_context(lexicon.models[0])
        self._most_earned = float(self._tables.hotwords.earned.max())

    @property
    def weights(self) -> tuple[float, float]:
        """`alpha` and `beta`."""
        return self.options.alpha, self.options.beta

    def with_weights(self, alpha: float, beta: float) -> Self:
        """The same decoder with another `alpha` and `beta`. Nothing is compiled again."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), options=replace(self.options, alpha=alpha, beta=beta))
        return changed

    def search(self, log_probs: ArrayLike) -> Result:
        """The best texts for one [frames, labels] matrix."""
        started, frames = time.perf_counter(), self.alphabet.log_probs(log_probs)
        writing = max(2, len(self.alphabet.pieces) - 1)
        is_small = len(frames) * math.log(writing) <= math.log(_MOST_LABELLINGS)
        beam = self._beam(exhaustive=is_small)
        beam.feed(frames)
        return self._result(beam, frames, time.perf_counter() - started)

    def search_batch(self, batch: Iterable[ArrayLike], jobs: int | None = None) -> list[Result]:
        """`search` for each matrix, on `jobs` threads; None means all cores."""
        return list(ordered_map(self.search, batch, count_jobs(jobs), ahead=4))

    def text(self, log_probs: ArrayLike) -> str:
        """Only the best text. It is quicker than `search`, since it proves and rescores nothing."""
        return self._best(log_probs).text

    def words(self, log_probs: ArrayLike) -> tuple[WordFrames, ...]:
        """The words of `text`, with their frames."""
        return self._best(log_probs).timed_words

    def stream(self) -> "CtcStream":
        """A search that takes its frames a chunk at a time."""
        return CtcStream(self)

    def _best(self, log_probs: ArrayLike) -> Spelled:
        beam = self._beam(wants_bound=False)
        beam.feed(self.alphabet.log_probs(log_probs))
        return beam.spell(beam.endings()[0])

    def _beam(self, exhaustive: bool = False, wants_bound: bool = True) -> PrefixBeam:
        options, has_lm = self.options, self.lm is not None
        wants_one = options.n_best == 1
        width, margin, least = max(BEAM_WIDTH, 4 * options.n_best), -math.inf, 2 * TOKEN_MIN_LOGP
        if exhaustive:
            width, least = 2**31, -math.inf
        elif wants_one:
            margin, least = BEAM_PRUNE_LOGP, TOKEN_MIN_LOGP
        rules = CtcRules(
            weights=np.array([self._lm_weights()], WEIGHTS),
            has_lm=has_lm,
            width=int(options.beam_width or width),
            margin=-float(margin if options.beam_prune_logp is None else options.beam_prune_logp),
            least_log_prob=float(
                least if options.token_min_logp is None else options.token_min_logp
            ),
            recombines=wants_one and not exhaustive and not wants_bound,
            most_gain=self._most_gain() if wants_bound else math.nan,
            like_pyctcdecode=False,
        )
        return PrefixBeam(rules, self._tables, self.alphabet.pieces, self._start)

    def _lm_weights(self) -> tuple[float, ...]:
        """A row of `WEIGHTS`. `speech/fusion.py` explains the share of a small model."""
        share = reliability(self.lm) if self.lm and self.options.temper_lm else 1.0
        alpha, beta = (share * weight for weight in self.weights)
        offset, context = self.options.unk_score_offset, self.options.alpha - alpha
        return alpha, beta, offset * LOG_TEN, share * offset, alpha, context, _MOST_CONTEXT_GAIN

    def _most_gain(self) -> float:
        """The most that ending one word can add to a score."""
        if self.lm is None:
            return self._most_earned
        # A sentence may end before the word. Punctuation may add a boost and nothing else.
        alpha, beta, *_, context, most = self._lm_weights()
        best_word = 2 * alpha * self.lm.max_log_prob + beta + context * most
        return max(0.0, best_word) + self._most_earned

    def _result(
        self, beam: PrefixBeam, frames: NDArray[np.float64] | None, seconds: float
    ) -> Result:
        """Prove what can be proved. With the `frames`, the best texts are scored exactly."""
        started, endings = time.perf_counter(), beam.endings()
        lost = beam.lost + self._most_gain()  # The last word, and then the sentence, may yet end.
        if self.lm is not None:
            self.lm.check_unchanged()
            lost += self.options.alpha * self.lm.max_log_prob
        probabilities = np.exp(frames) if frames is not None and lost > -math.inf else None
        # A close runner-up may have lost more to pruning than the best did.
        close = sum(ending.score > endings[0].score - 0.1 for ending in endings[:3])
        scored = endings[: max(self.options.n_best, close if probabilities is not None else 0)]
        found = sorted(
            map(partial(self._hypothesis, beam, probabilities), scored),
            key=lambda pair: -pair[0].score,
        )
        ceilings = [h.score if is_exact else np.logaddexp(h.score, lost) for h, is_exact in found]
        others = endings[len(scored)].score if len(endings) > len(scored) else -math.inf
        # For each rank, the most that any text below it can score.
        rivals = np.maximum.accumulate([np.logaddexp(others, lost), *ceilings[:0:-1]])[::-1]
        is_proved = rivals <= np.array([h.score for h, _ in found]) + _ROUNDING
        rival, optimal = float(rivals[0]), bool(is_proved[0])
        return Result(
            hypotheses=[hypothesis for hypothesis, _ in found[: self.options.n_best]],
            optimal=optimal,
            proved_ranks=int(np.cumprod(is_proved).sum()),
            bound=float(ceilings[0] if optimal else max(ceilings[0], rival)),
            expanded=beam.expanded,
            seconds=seconds + time.perf_counter() - started,
            stop_reason="exhausted",
        )

    def _hypothesis(
        self, beam: PrefixBeam, probabilities: NDArray[np.float64] | None, ending: Ending
    ) -> tuple[CtcHypothesis, bool]:
        """An ending as a hypothesis, and whether all of its paths were added up."""
        spelled, log_prob, is_exact = beam.spell(ending), ending.log_prob, False
        text = spelled.text
        if probabilities is not None and len(probabilities) * len(text) <= forward.MAX_CELLS:
            exact = forward.text_log_prob(self.alphabet.table, probabilities, text)
            if is_exact := exact >= log_prob - 1e-6:  # Or else it has underflowed.
                log_prob = exact
        score = ending.score + log_prob - ending.log_prob
        found = CtcHypothesis(
            tokens=tuple(spelled.labels),
            text=text,
            log_prob=log_prob,
            score=score,
            words=spelled.timed_words,
        )
        return found, is_exact


class CtcStream:
    """A search over frames that come in chunks. It keeps no frame, so its scores count only the
    paths that its beam kept. How the frames are cut makes no difference."""

    def __init__(self, decoder: CtcDecoder) -> None:
        self._decoder, self._beam, self._seconds = decoder, decoder._beam(), 0.0

    def feed(self, log_probs: ArrayLike) -> None:
        """Read the next [frames, labels] chunk."""
        started = time.perf_counter()
        self._beam.feed(self._decoder.alphabet.log_probs(log_probs))
        self._seconds += time.perf_counter() - started

    def result(self) -> Result:
        """The best texts if the audio ended here. More chunks may follow, and change them."""
        return self._decoder._result(self._beam, None, self._seconds)
