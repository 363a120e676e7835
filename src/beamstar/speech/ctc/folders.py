"""A decoder as a folder, in pyctcdecode's layout, so that each program opens the other's.

    alphabet.json                  {"labels": [...], "is_bpe": false}
    language_model/attrs.json      alpha, beta, unk_score_offset and score_boundary
    language_model/unigrams.txt    the known words
    language_model/NAME.arpa

Models on the Hugging Face Hub that come with a language model keep these beside their weights.
"""

import json
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, read_lines, read_text
from beamstar.io.writing import write_atomically
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS, encode
from beamstar.speech.ctc.alphabet import Alphabet

_ALPHABET, _FOLDER = "alphabet.json", "language_model"
_SETTINGS, _WORDS, _MODEL = "attrs.json", "unigrams.txt", "model.arpa"
_SETTING_NAMES = ("alpha", "beta", "unk_score_offset", "score_boundary")
LmSettings: TypeAlias = tuple[float, float, float, bool]


class SavedLanguageModel(NamedTuple):
    model: NgramModel
    known: list[str] | None
    settings: LmSettings


def write_folder(path: FilePath, alphabet: Alphabet, lm: SavedLanguageModel | None) -> None:
    """The alphabet goes last, so a folder that has one is whole."""
    folder = Path(path, _FOLDER)
    if folder.exists():
        raise BeamstarError(f"{folder} exists already: remove it, or save to another folder")
    try:
        (folder if lm else folder.parent).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BeamstarError(f"cannot write {folder.parent}: {error.strerror}") from None
    if lm:
        lm.model.save(folder / _MODEL)
        known = list(lm.model.vocabulary)[len(MARKERS) :] if lm.known is None else lm.known
        _write(folder / _WORDS, "".join(f"{word}\n" for word in sorted(known)))
        _write(folder / _SETTINGS, json.dumps(dict(zip(_SETTING_NAMES, lm.settings, strict=True))))
    has_subwords = any(piece.startswith(" ") and piece != " " for piece in alphabet.pieces)
    labels = [piece.replace(" ", "▁") if has_subwords else piece for piece in alphabet.pieces]
    _write(Path(path, _ALPHABET), json.dumps({"labels": labels, "is_bpe": has_subwords}))


def _write(path: Path, text: str) -> None:
    with write_atomically(path) as stream:
        stream.write(encode(text))


def read_folder(path: FilePath, encoding: str | None) -> tuple[Alphabet, SavedLanguageModel | None]:
    """`encoding` is that of the known words."""
    (labels,) = _read_fields(Path(path, _ALPHABET), "labels")
    alphabet, folder = Alphabet(cast(list[str], labels)), Path(path, _FOLDER)
    if not folder.exists():
        return alphabet, None
    settings = cast(LmSettings, _read_fields(folder / _SETTINGS, *_SETTING_NAMES))
    known = list(read_lines(folder / _WORDS, encoding=encoding))
    models = [
        file
        for file in sorted(folder.iterdir(), key=lambda file: ".arpa" not in file.suffixes)
        if file.name not in (_SETTINGS, _WORDS) and not file.name.startswith((".", "__"))
    ]
    if not models:
        raise BeamstarError(f"{folder} holds no language model, such as an ARPA file")
    return alphabet, SavedLanguageModel(NgramModel.load(models[0]), known, settings)


def _read_fields(path: Path, *names: str) -> list[object]:
    """Whoever uses the values checks them."""
    try:
        record = json.loads(read_text(path, 2**28))
        return [record[name] for name in names]
    except (ValueError, LookupError, TypeError):
        raise BeamstarError(f"{path}: expected a JSON object with {', '.join(names)}") from None
