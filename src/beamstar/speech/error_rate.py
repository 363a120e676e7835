"""The word error rate, on words without case or punctuation."""

from collections.abc import Sequence

from beamstar._support.scripts import UNSPACED_CHARACTERS
from beamstar.errors import BeamstarError
from beamstar.ngram.text import fold

_LETTER = rf"(?:(?![{UNSPACED_CHARACTERS}])[\p{{L}}\p{{N}}\p{{M}}])"
_WORD = rf"{_LETTER}+(?:'{_LETTER}+)*|[\p{{L}}\p{{N}}]\p{{M}}*"


def words_of(text: str) -> list[str]:
    """The words that are compared: in lower case, split at every mark but an inner apostrophe.

    In a script that has no spaces, each character is one.
    """
    import regex

    return regex.findall(_WORD, fold(text))


def word_error_rate(references: Sequence[str], texts: Sequence[str]) -> float:
    """The words that were substituted, dropped or inserted, for each 100 of the references."""
    try:
        import jiwer
    except ImportError:
        raise BeamstarError(
            "word error rates need jiwer: in beamstar's folder, run pip install '.[speech]'"
        ) from None
    wanted, found = ([" ".join(words_of(text)) for text in side] for side in (references, texts))
    if not any(wanted):
        raise BeamstarError("the references have no words")
    return 100 * float(jiwer.wer(wanted, found))
