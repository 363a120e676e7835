"""A decoder as a folder, in pyctcdecode's layout, so that each program opens the other's.

    alphabet.json                  {"labels": [...], "is_bpe": false}
    language_model/attrs.json      alpha, beta, unk_score_offset and score_boundary
    language_model/unigrams.txt    the known words, or nothing
    language_model/NAME            an ARPA file or a KenLM binary

Models on the Hugging Face Hub that come with a language model keep these beside their weights.
"""

import posixpath
from pathlib import Path

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, read_text
from beamstar.io.writing import write_atomically
from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.names import locate
from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.speech.ctc.language_model import LanguageModel

ALPHABET, LANGUAGE_MODEL = "alphabet.json", "language_model"
_FILES = [ALPHABET, f"{LANGUAGE_MODEL}/*"]


def write_folder(path: FilePath, alphabet: Alphabet, lm: LanguageModel | None) -> None:
    """The alphabet goes last, so a folder that has one is whole."""
    folder = Path(path, LANGUAGE_MODEL)
    if folder.exists():
        raise BeamstarError(f"{folder} exists already: remove it, or save to another folder")
    try:
        (folder if lm else folder.parent).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BeamstarError(f"cannot write {folder.parent}: {error.strerror}") from None
    if lm:
        lm.save_to_dir(folder)
    with write_atomically(Path(path, ALPHABET)) as stream:
        stream.write(alphabet.dumps().encode())


def find_parts(path: FilePath) -> tuple[Path, Path | None]:
    """A folder's alphabet, and its language model if it has one."""
    alphabet, folder = Path(path, ALPHABET), Path(path, LANGUAGE_MODEL)
    if not alphabet.is_file():
        raise BeamstarError(f"{path} is not a saved CTC decoder: it has no {ALPHABET}")
    return alphabet, folder if folder.exists() else None


def read_folder(path: FilePath, encoding: str | None) -> tuple[Alphabet, LanguageModel | None]:
    """`encoding` is that of the known words."""
    file, folder = find_parts(path)
    text = read_text(file, 2**28)
    try:
        alphabet = Alphabet.loads(text)
    except BeamstarError as error:
        raise BeamstarError(f"{file}: {error}") from None
    return alphabet, None if folder is None else LanguageModel.load_from_dir(folder, encoding)


def folder_beside(model: str) -> Path | None:
    """The folder of a model's own decoder, if that has a language model. `model` is its name."""
    files, settings = ModelFiles(model), f"{LANGUAGE_MODEL}/attrs.json"
    files.note_if_out_of_reach(settings)
    if (found := files.find(settings)) is None:
        return None
    repository, subfolder, _ = locate(model)
    if not Path(repository).is_dir():
        patterns = [posixpath.join(subfolder, each) for each in _FILES]
        download_folder(repository, revision=files.revision, allow_patterns=patterns)
    return found.parents[1]


def download_folder(repository: str, **options: object) -> str:
    """The folder of a repository on the Hub, with only its decoder's files fetched."""
    from huggingface_hub import snapshot_download

    options = {"allow_patterns": _FILES, **options}
    try:
        return str(snapshot_download(repository, **options))  # type: ignore[call-overload]
    except Exception as error:  # The HTTP client and the file system each have their own kinds.
        problem = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise BeamstarError(f"{repository}: cannot download its decoder: {problem}") from error
