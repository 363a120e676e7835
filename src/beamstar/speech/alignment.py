"""`align`: the times of a text that the user has.

The audio is transcribed, and the two texts are matched: first by runs of equal words, and between
those by letters. Unlike forced alignment, this can find that a word was not said, and is not thrown
off by speech that the text leaves out.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby, pairwise

import numpy as np

from beamstar._support.options import checks_names
from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError
from beamstar.speech.audio import Audio
from beamstar.speech.choice import SpeechModel
from beamstar.speech.extra import require
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.segments import segments_of
from beamstar.speech.transcribe import transcription
from beamstar.speech.transcript import Transcript, Word
from beamstar.speech.words import is_spaced, word_spans

_ANCHOR = 4
"""Equal words in a row, which chance does not give."""
_ALIKE, _ALIKE_IF_SHORT, _SHORT = 0.5, 0.3, 2
"""The share of letters from which two spellings are of the same speech; chance gives about 0.2.
Less will do for a word or two, which are likelier to be misrecognised than replaced."""
_MOST_WORDS_A_NUMBER = 8


@checks_names
def align(
    audio: Audio,
    text: str,
    model: SpeechModel = None,
    *,
    language: str | None = TranscribeOptions.language,
    track: int | None = TranscribeOptions.track,
    progress: Progress = no_progress,
) -> Transcript:
    """A text that you have, with the time at which each of its words is said in a recording.

    A word that is not found has `spoken=False`, and takes no time. The recording may hold speech
    that the text leaves out. The other arguments are those of `transcribe`.

    Args:
        text: What is said, as you want it written.

    Raises:
        BeamstarError: Unless most of the text is found in the audio.
    """
    options = TranscribeOptions.among(locals())
    words = words_to_align(text)
    return aligned(words, transcription(audio, model, None, options, progress).run())


def words_to_align(text: str) -> list[Word]:
    require("rapidfuzz", "aligning a text")
    if not isinstance(text, str):
        raise BeamstarError(f"text must be the text itself, not {type(text).__name__}")
    if not any(map(str.isalnum, text)):
        raise BeamstarError("the text to align has no words")
    return [Word(0, 0, text[a:b], 0, is_spaced(text, a), False) for a, b in word_spans(text)]


def aligned(given: Sequence[Word], found: Transcript) -> Transcript:
    """The `given` words, with the times of those that were `found`."""
    places = [at for at, word in enumerate(given) if _key(word)]
    heard = [word for word in found.words if _key(word)]
    timed = _matched([given[at] for at in places], heard)
    if 2 * (count := sum(word.spoken for word in timed)) <= len(timed):
        raise BeamstarError(
            f"the text does not fit the audio: only {count:,} of its {len(timed):,} words were "
            "found. Is it of another recording, or in another language?"
        )
    by_place, words = dict(zip(places, timed, strict=True)), list[Word]()
    end = next(word.start for word in timed if word.spoken)
    for at, word in enumerate(given):
        word = by_place.get(at) or replace(word, probability=1.0, spoken=True)  # a lone mark
        start = max(round(word.start, 3), end)
        words.append(replace(word, start=start, end=(end := max(round(word.end, 3), start))))
    return Transcript(list(segments_of(words, found.language)), found.language, found.duration)


def _key(word: Word) -> str:
    """A word's letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word.text).casefold()))


def _matched(given: list[Word], heard: list[Word]) -> list[Word]:
    keys, others = list(map(_key, given)), list(map(_key, heard))
    runs = [(0, 0, 0), *_equal_runs(keys, others), (len(given), len(heard), 0)]
    gaps, is_lost = [], []
    for (i, j, size), (next_i, next_j, _) in pairwise(runs):
        gaps.append(_by_letters(given[i + size : next_i], heard[j + size : next_j]))
        is_long = max(next_i - i, next_j - j) - size > _SHORT
        is_lost.append(is_long and not any(word.spoken for word in gaps[-1]))
    words = list(gaps[0])
    for at, (i, j, size) in enumerate(runs[1:-1]):
        if size < _ANCHOR - 1 and is_lost[at] and is_lost[at + 1]:  # Any two texts share "of the".
            words += given[i : i + size]
        else:
            pairs = zip(given[i : i + size], heard[j : j + size], strict=True)
            words += [replace(said, text=word.text, spaced=word.spaced) for word, said in pairs]
        words += gaps[at + 1]
    return _with_whole_passages(words)


def _with_whole_passages(words: list[Word]) -> list[Word]:
    """In "The [cat sat. The] dog ran", either "The" fits, and the marked run moves to the stop."""
    stop = 0
    for spoken, run in groupby([word.spoken for word in words]):
        start, stop = stop, stop + len(list(run))
        for shift in range(0 if spoken else min(start, stop - start - 1)):
            before, last = start - 1 - shift, stop - 1 - shift
            if not words[last].text[-1].isalnum() or _key(words[before]) != _key(words[last]):
                break
            said, unsaid = words[before], words[last]
            words[before] = replace(unsaid, text=said.text, spaced=said.spaced)
            words[last] = replace(said, text=unsaid.text, spaced=unsaid.spaced)
    return words


def _equal_runs(keys: list[str], others: list[str]) -> Iterator[tuple[int, int, int]]:
    """The start in each list, and the length, of runs of equal words, in order.

    Edit distance finds the long ones at any length of text. Their ends, and what lies between them,
    go to the longest match first, so that a passage that was not said stays in one piece.
    """
    from rapidfuzz.distance import Indel

    numbers: dict[str, int] = {}
    a, b = ([numbers.setdefault(key, len(numbers)) for key in side] for side in (keys, others))
    blocks = Indel.editops(a, b).as_matching_blocks()
    middles = [(m.a + m.size // 2, m.b + m.size // 2) for m in blocks if m.size >= _ANCHOR]
    run = (0, 0, 0)
    for (i, j), (stop_i, stop_j) in pairwise([(0, 0), *middles, (len(a), len(b))]):
        matcher = SequenceMatcher(None, a[i:stop_i], b[j:stop_j], autojunk=stop_i - i > 2000)
        for low, other_low, size in matcher.get_matching_blocks()[:-1]:
            if (run[0] + run[2], run[1] + run[2]) == (i + low, j + other_low):
                run = (run[0], run[1], run[2] + size)
            else:
                yield from [run] if run[2] else ()
                run = (i + low, j + other_low, size)
    yield from [run] if run[2] else ()


def _by_letters(given: list[Word], heard: list[Word]) -> list[Word]:
    """Words that were heard as others, such as a name that is misspelled or a number in digits."""
    from rapidfuzz.distance import Levenshtein

    if not given or not heard:
        return given
    keys, others = list(map(_key, given)), list(map(_key, heard))
    text, other = "".join(keys), "".join(others)
    likeness = Levenshtein.normalized_similarity(text, other)
    numbers = [len(re.findall(r"\d+", " ".join(side))) for side in (keys, others)]
    size = max(len(given), len(heard))
    if min(numbers) == 0 and size <= _MOST_WORDS_A_NUMBER * max(numbers):
        places = np.linspace(
            0, len(other), len(text) + 1
        )  # Digits on one side, words on the other.
    elif likeness >= (_ALIKE_IF_SHORT if len(given) <= _SHORT else _ALIKE):
        blocks = Levenshtein.opcodes(text, other)
        sources, targets = ([getattr(b, end) for b in blocks] for end in ("src_end", "dest_end"))
        places = np.interp(np.arange(len(text) + 1), [0, *sources], [0, *targets])
    else:
        return [replace(word, start=heard[0].start, end=heard[0].start) for word in given]
    # Each letter that was heard takes an equal share of its word's time.
    letters = [np.linspace(w.start, w.end, len(k) + 1) for w, k in zip(heard, others, strict=True)]
    starts, ends = (np.concatenate([each[part] for each in letters]) for part in np.s_[:-1, 1:])
    probability = round(likeness * min(word.probability for word in heard), 4)
    words = []
    for word, (low, high) in zip(given, pairwise(np.cumsum([0, *map(len, keys)])), strict=True):
        first, last = min(int(places[low]), len(other) - 1), int(np.ceil(places[high])) - 1
        if places[high] > places[low]:
            start, end = float(starts[first]), float(ends[last])
            word = replace(word, start=start, end=end, probability=probability, spoken=True)
        words.append(word)
    return words
