"""Reading ARPA files, in the dialects of KenLM, SRILM, IRSTLM and the CMU toolkits."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from beamstar._support.parallel import count_jobs, ordered_map
from beamstar._support.progress import Advance, Progress
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.arrays import Ints
from beamstar.ngram.formats.chunks import (
    Chunk,
    LineNumbers,
    RowReader,
    join_rows,
    quote,
    read_chunks,
    read_unigrams,
)
from beamstar.ngram.formats.scanner import count_lines, read_arpa_rows
from beamstar.ngram.formats.store import Contents, Traits, describe_words
from beamstar.ngram.formats.trie_builder import NgramLists, backoff_trie, by_id, number_words
from beamstar.ngram.limits import MAX_DEFAULT_JOBS, MAX_ORDER
from beamstar.ngram.trie import END, START
from beamstar.ngram.vocabulary import build_table

LOG_TEN = math.log(10)
MISSING_LOG10 = -100
"""The score of a marker that the file lacks. It is KenLM's for `<unk>`."""

_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_COUNT = re.compile(rb"ngram ?(\d{1,3}) ?= ?(\d{1,30}(\.\d{0,30})?(e\+?\d\d?)?)", re.IGNORECASE)
_LARGEST = 1e30
_PREAMBLE = 2**20  # Bytes of other text that may come before \data\.


class _Sections:
    """Splits a file at its headings: the lines that start with a backslash."""

    def __init__(self, chunks: Iterator[Chunk], name: str) -> None:
        self.heading: bytes | None = None  # What ended the last section; None for the file's end.
        self._chunks = chunks
        self._rest = Chunk(name, 1, b"")

    def error(self, cause: str) -> BeamstarError:
        """An error on the last line that was read."""
        return self._rest.error(-1, cause)

    def section(self) -> Iterator[Chunk]:
        """The lines up to the next heading."""
        self.heading = None
        while self.heading is None:
            chunk = self._rest if self._rest.text else next(self._chunks, None)
            if chunk is None:
                return
            start, stop = _find_heading(chunk.text)
            body = chunk._replace(text=chunk.text[:start])
            lines = count_lines(body.text) + (start < stop)
            self._rest = Chunk(chunk.name, chunk.first_line + lines, chunk.text[stop:])
            if start < stop:
                self.heading = chunk.text[start:stop].strip()
            yield body

    def expect(self, heading: str) -> None:
        if self.heading is None:
            raise self.error(f"the file is cut short: it ends before {heading}")
        if self.heading.lower() != heading.encode():
            found = self.heading[:40].decode("utf-8", "replace")
            raise self.error(f"expected {heading}, found {found}")


def _find_heading(text: bytes) -> tuple[int, int]:
    """The span of the first heading's line, or an empty one at the end."""
    stop = 0
    while (place := text.find(b"\\", stop)) >= 0:
        start, stop = text.rfind(b"\n", 0, place) + 1, text.index(b"\n", place) + 1
        if not text[start:place].strip():
            return start, stop
    return len(text), len(text)


def _read_number(field: bytes, what: str) -> float:
    if field.lower() in (b"-inf", b"-infinity"):
        return -99.0
    if not _NUMBER.fullmatch(field):
        raise ValueError(f"expected {what}, found {quote(field)}")
    if abs(value := float(field)) > _LARGEST:
        raise ValueError(f"{quote(field)} is out of range for {what}")
    return value


def _read_line(fields: list[bytes], length: int) -> tuple[list[bytes], tuple[float, float]]:
    score = _read_number(fields[0], "a log-probability")
    if not length < len(fields) <= length + 2:
        raise ValueError(
            f"a {length}-gram's line has a log-probability, {length} word{'s' * (length > 1)} and "
            f"maybe a backoff, but this one has {len(fields)} field{'s' * (len(fields) > 1)}"
        )
    backoff = _read_number(fields[-1], "a backoff") if len(fields) == length + 2 else 0.0
    return fields[1 : length + 1], (score, backoff)


def _read_header(sections: _Sections, name: str) -> list[int]:
    """The number of n-grams that the file claims for each order."""
    skipped = 0
    while (sections.heading or b"").lower() != b"\\data\\":
        for chunk in sections.section():
            skipped += len(chunk.text) + 1
            if skipped > _PREAMBLE:
                break
        if sections.heading is None or skipped > _PREAMBLE:
            raise BeamstarError(
                f"{name}: not an n-gram model: not beamstar's, KenLM's or Sphinx's, and without "
                f"the line \\data\\ that starts an ARPA file; `beamstar lm train` makes one from "
                "text"
            )
    counts: list[int] = []
    for chunk in sections.section():
        for line, fields in chunk.fields():
            found = _COUNT.fullmatch(text := b" ".join(fields))
            # Scripts that edit a header often write the count as a float, such as 5.0.
            if not found or int(found[1]) != len(counts) + 1 or Fraction(found[2].decode()) % 1:
                wanted = f"ngram {len(counts) + 1}=COUNT"
                raise chunk.error(line, f"expected {wanted!r}, found {quote(text)}")
            if len(counts) == MAX_ORDER:
                raise chunk.error(line, f"the highest order that beamstar reads is {MAX_ORDER}")
            counts.append(int(Fraction(found[2].decode())))
    if not counts or not counts[0]:
        raise sections.error("the header lists no 1-grams")
    return counts


def _check_count(sections: _Sections, length: int, claimed: int, found: int) -> None:
    if found < claimed and sections.heading is None:
        raise sections.error(
            f"the file is cut short: it ends after {found:,} of its {claimed:,} {length}-grams"
        )
    if found != claimed:
        raise sections.error(
            f"the header promises {claimed:,} {length}-grams, but their section holds {found:,}"
        )


def read_arpa(stream: io.BufferedReader, name: str, progress: Progress) -> Contents:
    sections = _Sections(read_chunks(stream, name), name)
    counts = _read_header(sections, name)
    words, ids, listing, reader = _read_words(sections, counts[0], name)
    line_numbers = {}
    with progress("Reading", sum(counts[1:])) as advance:
        for length, claimed in enumerate(counts[1:], 2):
            line_numbers[length] = _read_order(sections, reader, length, claimed, listing, advance)
    sections.expect("\\end\\")
    for _ in sections.section():  # A compressed file has its checksum at the end.
        pass
    _warn_of_oddities(name, words, ids, listing)

    def note_repeats(length: int, rows: Ints) -> None:
        more = f", and so are {len(rows) - 1:,} more" if len(rows) > 1 else ""
        cause = f"this {length}-gram is listed twice{more}; the first line counts, as in KenLM"
        note = line_numbers[length].error(int(rows.min()), cause)
        warnings.warn(str(note), BeamstarWarning, stacklevel=2)

    with progress("Sorting", None):
        trie = backoff_trie(listing, note_repeats)
    casing, knows_punctuation = describe_words(words)
    traits = Traits("backoff", "whitespace", casing, False, knows_punctuation)
    return Contents(traits, build_table(words), trie)


def _read_words(
    sections: _Sections, claimed: int, name: str
) -> tuple[list[bytes], Ints, NgramLists, RowReader]:
    """Read the 1-grams: our vocabulary, the id of each listed word, their scores, and a reader."""
    sections.expect("\\1-grams:")
    repeated: list[bytes] = []
    unigrams = read_unigrams(sections.section(), _read_line, repeated)
    _check_count(sections, 1, claimed, len(unigrams) + len(repeated))
    if repeated:
        distinct = list(dict.fromkeys(repeated))
        named = ", ".join(map(quote, distinct[:5])) + ", ..." * (len(distinct) > 5)
        note = f"{name}: listed twice among the 1-grams, and read as KenLM does: {named}"
        warnings.warn(note, BeamstarWarning, stacklevel=3)
    words, ids = number_words(list(unigrams))
    log_probs, backoffs = (LOG_TEN * np.array(list(unigrams.values()))).astype(np.float32).T
    listing = NgramLists(
        [],
        [by_id(ids, log_probs, len(words), LOG_TEN * MISSING_LOG10)],
        [by_id(ids, backoffs, len(words), 0)],
    )
    spelled = [w.upper() if w.upper() in unigrams and w not in unigrams else w for w in words[:3]]
    reader = RowReader(spelled + words[3:], read_arpa_rows, _read_line, numbers=2)
    return words, ids, listing, reader


def _read_order(
    sections: _Sections,
    reader: RowReader,
    length: int,
    claimed: int,
    listing: NgramLists,
    advance: Advance,
) -> LineNumbers:
    """Add the n-grams of one length to `listing`. An order with none may lack its section."""
    line_numbers, blocks = LineNumbers(), []
    if claimed or sections.heading == b"\\%d-grams:" % length:
        sections.expect(f"\\{length}-grams:")
        jobs = count_jobs(most=MAX_DEFAULT_JOBS)
        read = ordered_map(lambda c: (c, reader.read(c, length)), sections.section(), jobs)
        for chunk, rows in read:
            line_numbers.add(chunk, rows.lines)
            blocks.append((rows.ids, (LOG_TEN * rows.values).astype(np.float32)))
            advance(len(rows.lines))
        _check_count(sections, length, claimed, line_numbers.rows)
    listing.ngrams.append(join_rows((block[0] for block in blocks), length, np.uint32))
    values = join_rows((block[1] for block in blocks), 2, np.float32)
    listing.log_probs.append(values[0])
    listing.backoffs.append(values[1])
    return line_numbers


def _warn_of_oddities(name: str, words: list[bytes], ids: Ints, listing: NgramLists) -> None:
    notes = [f"it has no {words[marker].decode()}" for marker in (START, END) if marker not in ids]
    if positive := sum(int((log_probs > 0).sum()) for log_probs in listing.log_probs):
        notes.append(f"{positive:,} of its log-probabilities are above 0, and were kept")
    try:
        b" ".join(words).decode()
    except UnicodeDecodeError:
        notes.append("some of its words are not UTF-8, so no text matches them; save it as UTF-8")
    for note in notes:
        warnings.warn(f"{name}: {note}", BeamstarWarning, stacklevel=3)
