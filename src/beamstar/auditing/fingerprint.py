"""run.json: the fingerprint that identifies an audit, and stays comparable between releases.

A fingerprint depends only on values: the index's entries, the texts, the model's arrays and the
options. Stored folders hold checksums of the text that `_spelled` makes, so that text must not
change when a class is renamed or gains a field.
"""

import json
import os
import zlib
from collections.abc import Collection, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

import beamstar
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import LengthEstimator
from beamstar.recovery.bag.stop_words import StopWords
from beamstar.recovery.options import RecoveryOptions
from beamstar.search.scorer import Scorer

Fingerprint: TypeAlias = dict[str, object]

VERSION = 1
"""Of the folder's format. A new field needs no new version."""
METHOD = 4
"""Raise it when the same index and options give other records, so that no folder mixes the two."""

_OPTIONS = [field.name for field in fields(RecoveryOptions) if field.name != "examples"]
_SCORES, _SCORE_TOLERANCE = 8, 2e-3
_INFERRED = ("kind", "stop_words")
_TRAITS = (
    "smoothing",
    "tokenizer",
    "casing",
    "folds",
    "knows_punctuation",
    "total_count",
    "log_factor",
)


def fingerprint(
    inputs: Mapping[str, object], lm: NgramModel, options: RecoveryOptions, given: Collection[str]
) -> Fingerprint:
    """`inputs` are the digests of what is audited, and of the audit's own options."""
    run = {
        "version": VERSION,
        "beamstar": beamstar.__version__,
        "method": METHOD,
        **inputs,
        "model": _model_checksum(lm),
        "given": sorted(given),
        **{name: _plain(getattr(options, name)) for name in _OPTIONS},
    }
    return json.loads(json.dumps(run))


def is_same_method(earlier: Fingerprint, run: Fingerprint) -> bool:
    """Whether the code that wrote `earlier` gives the records that this code does."""
    return earlier.get("beamstar") == run["beamstar"] and earlier.get("method") == run["method"]


def differences(earlier: Fingerprint, run: Fingerprint) -> list[str]:
    """What the user chose differently for the two audits.

    What was left to beamstar, such as a default or the inferred kind, may differ between releases.
    """
    # Where a folder does not list the options that the user gave, all that it records must match.
    recorded = [name for name in _OPTIONS if name in earlier and name not in _INFERRED]
    given = {*_items(earlier.get("given", recorded)), *_items(run["given"])} - {"observer"}
    compared = ["index", "originals", "model", "sample", "watch", "dictionary", "stemmer", *given]
    compared += ["allow", "examples"]
    if is_same_method(earlier, run):
        compared += [*_INFERRED, "neural_budget"]
        if not _are_close(earlier.get("neural_model"), run["neural_model"]):
            compared.append("neural_model")
    else:
        # Compare the digest of the index's entries, but not what each release inferred from them.
        earlier, run = ({**each, "index": _items(each.get("index"))[:1]} for each in (earlier, run))
    names = [name for name in {**run, **earlier} if name in compared]
    return [name for name in names if earlier.get(name) != run.get(name)]


def sample_scores(scorer: Scorer) -> list[float]:
    """Identifies a neural model by some of its scores after a fixed prompt."""
    states = scorer.start(["The"])
    scores = np.asarray(scorer.log_probs(states)[0], np.float64).clip(-1e4)
    best = np.sort(scores)[-_SCORES:]
    return [*best.round(4).tolist(), *scores[:: max(1, len(scores) // _SCORES)].round(4).tolist()]


def _are_close(earlier: object, scores: object) -> bool:
    """Scores are compared with a tolerance, because processors round differently."""
    if not isinstance(earlier, list) or not isinstance(scores, list):
        return earlier == scores
    return len(earlier) == len(scores) and np.allclose(earlier, scores, 0, _SCORE_TOLERANCE)


def _items(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else []


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _spelled(label: str, source: object, names: Collection[str]) -> str:
    return f"{label}({', '.join(f'{name}={getattr(source, name)!a}' for name in names)})"


def _plain(option: object) -> object:
    """An option as JSON."""
    if isinstance(option, StopWords):
        return checksum(_spelled("StopWords", option, ("words", "built_in", "own")))
    if isinstance(option, LengthEstimator):
        return checksum(_spelled("LengthEstimator", option, ("ratios", "weights", "corpus_size")))
    if option is None or isinstance(option, str | bool):
        return option
    if isinstance(option, Real):
        return int(option) if isinstance(option, Integral) else float(option)
    if isinstance(option, list | tuple):
        return list(map(_plain, option))
    return os.fspath(option) if isinstance(option, os.PathLike) else "an object"


def _model_checksum(lm: NgramModel) -> int:
    crc, trie = checksum(_spelled("Traits", lm.contents.traits, _TRAITS)), lm.trie
    arrays = trie.word, trie.log_prob, trie.backoff, trie.first_child, trie.level_start
    for array in (lm.contents.table.text, *arrays):
        crc = zlib.crc32(array.data, crc)
    return crc
