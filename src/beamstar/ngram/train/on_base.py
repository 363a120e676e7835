"""Training on top of a base model: a Kneser-Ney model of the text, mixed with the base."""

import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import IO

import numpy as np

from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.io.writing import write_atomically
from beamstar.ngram.arrays import Floats
from beamstar.ngram.formats import dispatch
from beamstar.ngram.formats.store import Contents
from beamstar.ngram.query.lookup import SKIPPED, WordLookup
from beamstar.ngram.text import MARKERS, TOKENIZERS, fold, normalize, split_whitespace
from beamstar.ngram.train.corpus import batches_of, blocks_of
from beamstar.ngram.train.mixing import LACKING, MixtureWeights, mix, word_probabilities
from beamstar.ngram.train.options import TrainingOptions
from beamstar.ngram.train.sentences import break_sentences
from beamstar.ngram.train.training import train
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.ngram.vocabulary import Vocabulary

_FOLDS = 5
_HELD_OUT_SENTENCES = 5_000  # More would not change three weights.
_PRIOR_COUNTS = np.array([1.0, 1.0, 0.01])  # Words that each weight is given before any is seen.
_ROUNDS = 100
_BYTES_A_NODE = 100  # While two models are mixed.


def train_on_base(
    blocks: Iterable[str],
    base: Contents,
    options: TrainingOptions,
    output: FilePath | None,
    progress: Progress,
) -> Contents:
    """As `train`, mixed with `base` by weights that cross-validation fits."""
    if base.traits.smoothing == "stupid-backoff":
        raise BeamstarError(
            "the base model's scores are not probabilities, so they cannot be mixed; train it "
            "with kneser-ney smoothing, not stupid-backoff"
        )
    if options.factor is not None:
        raise BeamstarError("a model with a base has no backoff factor; stupid-backoff has")
    _check_memory(options, base)
    folds = base.traits.folds or options.tokenizer == "words"
    base = base._replace(traits=replace(base.traits, tokenizer=options.tokenizer, folds=folds))
    prepared = replace(
        options, smoothing="kneser-ney", tokenizer="whitespace", lowercase=False, abbreviations=()
    )
    with ExitStack() as stack:
        format = None if output is None else dispatch.choose_format(output, None)
        stream = None if output is None else stack.enter_context(write_atomically(output))
        text = stack.enter_context(
            tempfile.TemporaryFile(
                "w+",
                encoding="utf-8",
                errors="surrogatepass",
                newline="\n",
                dir=None if output is None else Path(output).parent,
            )
        )
        text.writelines(_respelled(blocks, base, options))
        with warnings.catch_warnings():
            # A small text is what a base is for.
            warnings.filterwarnings("ignore", "the text is too small")
            own = train(blocks_of(_sentences(text)), prepared, None, progress)
            _check_memory(options, base, own)
            with progress("Mixing", None):
                mixed = mix(own, base, _fit_weights(text, base, prepared))
        if stream and output and format:
            dispatch.write_model(stream, output, format, mixed, progress)
    return mixed


def _check_memory(options: TrainingOptions, *parts: Contents) -> None:
    ngrams = sum(len(part.trie.word) for part in parts)
    if _BYTES_A_NODE * ngrams > options.spare_memory():
        raise BeamstarError(
            f"{options.memory} of memory is too little to mix {ngrams:,} n-grams; allow more"
        )


def _respelled(blocks: Iterable[str], base: Contents, options: TrainingOptions) -> Iterator[str]:
    """The text as `base` reads it: a sentence a line, in its case, without marks that it skips."""
    vocabulary, split = Vocabulary(base.table), TOKENIZERS[options.tokenizer]
    lookup = WordLookup(base.traits, vocabulary)
    cases: dict[str, Callable[[str], str]] = {"lower": fold, "upper": lambda w: fold(w).upper()}
    spell_new = cases.get(base.traits.casing, normalize) if base.traits.folds else str

    @lru_cache(2**16)
    def respell(token: str) -> str:
        word = UNKNOWN if token in MARKERS else lookup[token]
        if word == UNKNOWN:
            return token if token in MARKERS else spell_new(token)
        return "" if word == SKIPPED else vocabulary[word]

    for batch in batches_of(blocks):
        is_prose = options.tokenizer == "words"
        text = break_sentences(batch, options.abbreviations) if is_prose else batch
        lines = (fold(text) if options.lowercase else text).split("\n")
        yield "\n".join(" ".join(map(respell, split(line))) for line in lines) + " "


def _sentences(text: IO[str]) -> Iterator[str]:
    text.seek(0)
    return (line for line in text if not {*MARKERS[START:]}.issuperset(split_whitespace(line)))


def _fit_weights(text: IO[str], base: Contents, options: TrainingOptions) -> MixtureWeights:
    """Hold out each fifth of the sentences in turn, and maximise their likelihood by EM."""
    count = sum(1 for _ in _sentences(text))
    edges = np.linspace(0, count, min(count, _FOLDS) + 1).astype(int).tolist()
    folds = list(pairwise(edges)) if count > 1 else []
    parts, held_out = list[Floats]([np.empty((0, 3))]), 0
    for start, stop in reversed(folds):
        if held_out >= _HELD_OUT_SENTENCES:
            break
        held = range(max(start, stop - _HELD_OUT_SENTENCES), stop)
        rest = (line for number, line in enumerate(_sentences(text)) if number not in held)
        with warnings.catch_warnings(action="ignore"):  # The whole text has given them.
            own = train(blocks_of(rest), options, None, no_progress)
        parts.append(_probabilities(own, base, islice(_sentences(text), held.start, held.stop)))
        held_out += len(held)
    probabilities, weights = np.vstack(parts), _PRIOR_COUNTS / _PRIOR_COUNTS.sum()
    for _ in range(_ROUNDS):
        joint = probabilities * weights
        counts = (joint / joint.sum(axis=1, keepdims=True).clip(1e-300)).sum(axis=0) + _PRIOR_COUNTS
        weights = counts / counts.sum()
    return MixtureWeights(*weights.tolist())


def _probabilities(own: Contents, base: Contents, sentences: Iterable[str]) -> Floats:
    """[words, 3] what each part of the mixture gives to each word and each sentence's end."""
    words = [
        word
        for sentence in sentences
        for word in (
            MARKERS[START],
            *(word for word in split_whitespace(sentence) if word not in MARKERS[START:]),
            MARKERS[END],
        )
    ]
    found = (map(Vocabulary(part.table).find, words) for part in (own, base))
    ids = np.array([[LACKING if id is None else id for id in each] for each in found])
    is_unknown = ids.max(axis=0) <= UNKNOWN
    ids[:, is_unknown] = UNKNOWN
    starts = np.append(np.flatnonzero(ids[0] == START), len(words))
    columns = [word_probabilities(own.trie, ids[0], starts)]
    columns += [word_probabilities(base.trie, ids[1], starts), is_unknown]
    return np.stack(columns, axis=1)[ids[0] != START]
