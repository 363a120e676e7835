"""What each column of a CTC model's output writes, and checking such an output."""

import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar._support.byte_trie import PackedStrings
from beamstar._support.jit import lean_kernel
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.text import encode
from beamstar.steering.word_ends import spaced_units

SPACE = ord(" ")

_WORD_START = "▁"
_UNKNOWN = "⁇"
_SPECIAL = re.compile(r"[<\[].+[>\]]")
_PADDING = (0, -100)  # NumPy's, and that of transformers' Trainer.
_BLANK_SHARE, _TELLING_FRAMES = 0.25, 20  # A marker that leads so many frames is a blank.


class LabelTable(NamedTuple):
    """An alphabet as kernels read it. The arrays are [labels]."""

    pieces: PackedStrings  # What a label adds to a word.
    characters: NDArray[np.int64]
    ends_word_before: NDArray[np.bool_]  # A space, or a subword that starts a word.
    ends_word_after: NDArray[np.bool_]
    is_blank: NDArray[np.bool_]
    units: PackedStrings  # Its piece, with a space wherever a word may end.
    last_letters: NDArray[np.int64]  # The characters after the last of those spaces.
    word_ends: NDArray[np.int64]  # The most words that it can end.


class Alphabet:
    """Labels in the conventions of wav2vec2, SentencePiece, WordPiece and NeMo.

    The blank is `""`, `<pad>`, `[PAD]`, `<blank>`, `<blk>` or `<eps>`, or else `_`; failing those,
    it is a column after the last label. A space is `" "` or `<space>`, or else `|`. If any label
    starts with `▁` or `##`, the labels are subwords. `<unk>` writes `⁇`.

    Args:
        labels: The label of each column, or a tokenizer's vocabulary.
        is_bpe: Whether the labels are subwords, of which `▁` starts a word. None tells by the
            labels, and also reads `##`.
    """

    def __init__(
        self, labels: Iterable[str] | Mapping[str, int], is_bpe: bool | None = None
    ) -> None:
        self._names = names = _listed(labels)
        is_wordpiece = is_bpe is None and any(name.startswith("##") for name in names)
        if is_bpe is None:
            is_bpe = is_wordpiece or any(name.startswith(_WORD_START) for name in names)
        self.is_bpe = bool(is_bpe)
        self.pieces = _pieces_of(names, self.is_bpe, is_wordpiece)
        """Each label's text, with a space on any side where it ends a word."""
        self._bare = bare = [piece.strip(" ") for piece in self.pieces]
        letters = "".join(piece for piece in bare if not _SPECIAL.fullmatch(piece))
        is_lower, is_upper = letters == letters.lower(), letters == letters.upper()
        self.casing = "lower" if is_lower else "upper" if is_upper else "mixed"
        self._characters = {*letters, " "}
        self._markers = [label for label, piece in enumerate(bare) if _SPECIAL.fullmatch(piece)]
        self._unspellable = re.compile(f"[^{re.escape(''.join(self._characters))}]")

    @classmethod
    def build_alphabet(cls, labels: Iterable[str] | Mapping[str, int]) -> Self:
        """The same as `Alphabet(labels)`."""
        return cls(labels)

    @property
    def labels(self) -> list[str]:
        """The label of each column as pyctcdecode writes it, with `""` for the blank."""
        return [piece.replace(" ", _WORD_START if self.is_bpe else " ") for piece in self.pieces]

    def dumps(self) -> str:
        """The JSON of a saved decoder's `alphabet.json`."""
        return json.dumps({"labels": self.labels, "is_bpe": self.is_bpe})

    @classmethod
    def loads(cls, s: str) -> Self:
        """The alphabet that `dumps` gave."""
        try:
            record = json.loads(s)
            labels, is_bpe = record["labels"], record["is_bpe"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise BeamstarError("expected a JSON object with labels and is_bpe") from None
        return cls(labels, is_bpe)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.labels, self.is_bpe)

    @cached_property
    def table(self) -> LabelTable:
        """For a search in which a word may end at any unit."""
        return self._table(self._spaced)

    @cached_property
    def table_like_pyctcdecode(self) -> LabelTable:
        """For one in which words end only at spaces."""
        return self._table(self._bare)

    @cached_property
    def units(self) -> set[str]:
        """The units that stand alone within a label: its marks, among others."""
        return {unit for piece in self._spaced if " " in piece for unit in piece.split()}

    @cached_property
    def _spaced(self) -> list[str]:
        return [
            piece if piece == _UNKNOWN or _SPECIAL.fullmatch(piece) else spaced_units(piece)
            for piece in self._bare
        ]

    def _table(self, units: list[str]) -> LabelTable:
        before = np.array([piece.startswith(" ") for piece in self.pieces])
        after = np.array([piece.endswith(" ") and piece != " " for piece in self.pieces])
        return LabelTable(
            PackedStrings.of([encode(piece) for piece in self._bare]),
            np.array([len(piece) for piece in self._bare], np.int64),
            before,
            after,
            np.array([not piece for piece in self.pieces]),
            PackedStrings.of([encode(piece) for piece in units]),
            np.array([len(piece.rpartition(" ")[2]) for piece in units], np.int64),
            np.array([piece.count(" ") for piece in units], np.int64) + before + after,
        )

    def cased(self, text: str) -> str:
        """`text` in the labels' case, if they have only one."""
        return {"lower": str.lower, "upper": str.upper}.get(self.casing, str)(text)

    def can_spell_all(self, texts: list[str]) -> bool:
        """Whether some labels write each of the texts."""
        joined = "".join(texts)
        if self._unspellable.search(joined):
            return False
        if self._spells_by_character and (self._has_spaces or " " not in joined):
            return True
        return all(map(self._can_spell, texts))

    @cached_property
    def _has_spaces(self) -> bool:
        return " " in self.pieces

    @cached_property
    def _spells_by_character(self) -> bool:
        return (self._characters - {" "}).issubset(self.pieces)

    @cached_property
    def _piece_set(self) -> tuple[frozenset[str], int]:
        return frozenset(self.pieces), max(map(len, self.pieces))

    def _can_spell(self, text: str) -> bool:
        (pieces, longest), text = self._piece_set, f" {text}"
        reached = {0, 1}  # A first word needs no space.
        for stop in range(1, len(text) + 1):
            starts = reached.intersection(range(stop - longest, stop))
            if any(text[start:stop] in pieces for start in starts):
                reached.add(stop)
        return len(text) in reached

    def log_probs(self, frames: ArrayLike) -> NDArray[np.float64]:
        """[frames, labels] log-probabilities, from those, from logits or from probabilities."""
        given = _without_padding(self._checked(frames))
        values = np.array(given, np.float64, order="C")
        frame, lowest = _subtract_peaks(values)
        if frame < len(values):
            peak = given[frame].max()
            cause = "-inf for every label" if peak < 0 else "inf" if peak > 0 else "NaN"
            raise BeamstarError(
                f"frame {frame} holds {cause}; the acoustic model may have overflowed in half "
                "precision, or been given NaN"
            )
        self._check_blank(values)
        may_be_probabilities = lowest >= 0 and given.min(initial=0) == 0
        if may_be_probabilities and np.allclose(sums := given.sum(axis=1, dtype=float), 1, 0, 0.01):
            with np.errstate(divide="ignore"):
                return np.ascontiguousarray(np.log(given / sums[:, None]))
        # In the precision that the frames came in, which in float32 is several times quicker.
        powers = np.exp(values.astype(np.result_type(given, np.float32), copy=False))
        values -= np.log(np.einsum("ij->i", powers), dtype=float)[:, None]
        return values

    def _check_blank(self, below_peaks: NDArray[np.float64]) -> None:
        """fairseq's blank is `<s>`, though it has a `<pad>` too."""
        for label in self._markers if len(below_peaks) >= _TELLING_FRAMES else ():
            if np.count_nonzero(below_peaks[:, label] == 0) > _BLANK_SHARE * len(below_peaks):
                warnings.warn(
                    f"{self._names[label]!r} is the likeliest label of many frames; if it is the "
                    "blank, rename it to ''",
                    BeamstarWarning,
                    stacklevel=2,
                )

    def _checked(self, frames: ArrayLike) -> NDArray[np.floating]:
        if hasattr(frames, "detach"):  # A tensor, in any precision and on any device.
            frames = frames.detach().cpu().double().numpy()
        try:
            values = np.asarray(frames)
            values = values if values.dtype == np.float32 else values.astype(float, copy=False)
        except (TypeError, ValueError) as error:
            raise BeamstarError(f"a CTC output must be an array of numbers: {error}") from None
        width = len(self.pieces)
        if values.shape == (0,):
            return values.reshape(0, width)
        if values.ndim != 2:
            advice = "; decode a batch with the batch method, or take one item" * (values.ndim == 3)
            raise BeamstarError(
                f"a CTC output has the shape (frames, labels), not {values.shape}{advice}"
            )
        if values.shape[1] == width:
            if len(values) == width and _sums_to_one(values.T) and not _sums_to_one(values):
                raise BeamstarError(_TRANSPOSED.format(values.shape))
            return values
        if len(values) == width:
            raise BeamstarError(_TRANSPOSED.format(values.shape))
        blank = " and a blank after them, since none is marked as the blank"
        advice = "give one label for each column, in order of id"
        if values.shape[1] == len(self._names):
            advice = "if one of them is the blank, rename it to ''"
        raise BeamstarError(
            f"the matrix has {values.shape[1]} columns, but there are {len(self._names)} labels"
            f"{blank * (width > len(self._names))}; {advice}"
        )


_TRANSPOSED = "the matrix of shape {} looks transposed: it must be (frames, labels), so pass its .T"


@lean_kernel
def _subtract_peaks(values: NDArray[np.float64]) -> tuple[int, float]:
    """Make each row's highest value 0. Returns the first row where that fails, or the number of
    rows; and the lowest value that the first row had."""
    lowest = math.inf
    for frame in range(len(values)):
        row, peak, is_number = values[frame], -math.inf, True
        for value in row:
            peak, is_number = value if value > peak else peak, is_number & (value == value)
            lowest = min(lowest, value) if frame == 0 else lowest
        if not (is_number and math.isfinite(peak)):
            return frame, lowest
        for label in range(len(row)):
            row[label] -= peak
    return len(values), lowest


def _without_padding(frames: NDArray[np.floating]) -> NDArray[np.floating]:
    """Less the rows that only fill a matrix up to the length of its batch."""
    if not len(frames) or frames[-1, 0] not in _PADDING:
        return frames
    filled = np.flatnonzero((frames != frames[-1, 0]).any(axis=1))
    return frames[: filled[-1] + 1] if len(filled) else frames


def _sums_to_one(rows: NDArray[np.floating]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return any(np.allclose(each.sum(axis=1), 1, 0, 1e-3) for each in (rows, np.exp(rows)))


def _listed(labels: Iterable[str] | Mapping[str, int]) -> list[str]:
    """A list of labels, from a tokenizer's vocabulary too."""
    if isinstance(labels, Mapping):
        if all(isinstance(label, str) for label in labels.values()):  # A config's `id2label`.
            labels = {str(label): id for id, label in labels.items()}
        if sorted(labels.values()) != list(range(len(labels))):
            raise BeamstarError("the ids of the labels must run from 0, with no gap")
        labels = sorted(labels, key=labels.__getitem__)
    listed = list(labels) if isinstance(labels, Iterable) else []
    if not listed or not all(isinstance(label, str) for label in listed):
        raise BeamstarError("labels must be a list of strings, one for each column of the matrix")
    if twice := [label for label, count in Counter(listed).items() if label and count > 1]:
        raise BeamstarError(f"the label {twice[0]!r} is listed twice")
    return listed


def _pieces_of(labels: list[str], has_subwords: bool, is_wordpiece: bool) -> list[str]:
    def piece_of(label: str) -> str:
        if re.fullmatch(r"(?i)[<\[](pad|blank|blk|eps)[>\]]|", label):
            return ""
        if re.fullmatch(r"(?i)[<\[]unk[>\]]", label):
            return f" {_UNKNOWN} " if has_subwords else _UNKNOWN
        if label.lower() == "<space>":
            return " "
        if is_wordpiece and not _SPECIAL.fullmatch(label):
            label = label[2:] if label.startswith("##") else f" {label}"
        if label == "|" and not has_subwords and " " not in labels:
            return " "
        return re.sub(rf"[\s{_WORD_START}]+", " ", label)

    pieces = list(map(piece_of, labels))
    if inner := [label for label, p in zip(labels, pieces, strict=False) if " " in p.strip(" ")]:
        raise BeamstarError(f"the label {inner[0]!r} spans two words")
    if "" not in pieces and "_" in pieces and not has_subwords:
        pieces[pieces.index("_")] = ""
    return pieces if "" in pieces else [*pieces, ""]
