"""Kernels that read words and numbers from UTF-8 text.

The text is an array of bytes that ends with a line end and then `PADDING`.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.intrinsics import load_eight, prefetch, trailing_zeros
from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.arrays import Bytes, Floats, Ints
from beamstar.ngram.arrays import unsigned as _u
from beamstar.ngram.trie import END, START
from beamstar.ngram.vocabulary import MULTIPLIER, WordTable

PADDING = bytes(8)
NOT_FOUND = -1

_NEWLINE, _MINUS, _PLUS, _POINT, _ZERO, _E = b"\n-+.0e"
# Sets of bytes, as bits. To KenLM, a form feed or vertical tab in a model's file is part of a word.
_FIELD_SPACES = sum(1 << byte for byte in b" \t\n\r")
_TEXT_SPACES = sum(1 << byte for byte in b" \t\n\r\f\v")
_MULTIPLIER = _u(MULTIPLIER)
_EACH_BYTE = _u(0x0101010101010101)
_POWERS = 10.0 ** np.arange(-64, 65)


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def as_text(lines: bytes) -> Bytes:
    """What the kernels read, from whole lines."""
    return np.frombuffer(lines + PADDING, np.uint8)


@lean
def _is_space(byte: int, spaces: int) -> bool:
    return byte <= 32 and spaces >> as_int(byte) & 1 == 1


@lean
def _field(text: Bytes, place: int) -> tuple[int, int]:
    """The next field of a model's line. At the line's end, it is empty."""
    return _piece(text, place, as_int(_FIELD_SPACES))


@lean
def _piece(text: Bytes, place: int, spaces: int) -> tuple[int, int]:
    while _is_space(text[_u(place)], spaces) and text[_u(place)] != _NEWLINE:
        place += 1
    stop = place
    while True:  # Eight bytes at a time, to the first that is a space or a control character.
        eight = load_eight(text, stop)
        low = (eight - _EACH_BYTE * _u(33)) & ~eight & _EACH_BYTE * _u(128)
        stop += as_int(trailing_zeros(low) >> _u(3))
        if low:
            if _is_space(text[_u(stop)], spaces):
                return place, stop
            stop += 1


@lean
def _hash(text: Bytes, start: int, stop: int) -> np.uint64:
    """`vocabulary.hash_word`."""
    value = np.uint64(0)
    while stop - start > 8:
        value = (value ^ value >> _u(32) ^ load_eight(text, start)) * _MULTIPLIER
        start += 8
    last = load_eight(text, start) & ~_u(0) >> _u(64 - 8 * (stop - start))
    return (value ^ value >> _u(32) ^ last) * _MULTIPLIER


@lean
def _is_spelled(table: WordTable, word: int, text: Bytes, start: int, stop: int) -> bool:
    place = table.offsets[word]
    if not 0 <= place <= len(table.text) - (stop - start):
        return False
    for offset in range(stop - start):
        if table.text[_u(place + offset)] != text[_u(start + offset)]:
            return False
    return True


@lean
def _find(table: WordTable, text: Bytes, start: int, stop: int, hashed: np.uint64) -> int:
    """`Vocabulary.find`."""
    for place in range(2 * np.int64(hashed >> _u(table.shift)), len(table.slots), 2):
        entry = as_int(table.slots[_u(place + 1)])
        if entry == 0:
            break
        word = entry & 0xFFFFFFFF
        if (
            table.slots[_u(place)] == hashed
            and entry >> 32 == stop - start
            and word < len(table.offsets) - 1
            and (stop - start <= 8 or _is_spelled(table, word, text, start, stop))
        ):
            return word
    return NOT_FOUND


class TokenSpans(NamedTuple):
    """Buffers for the pieces of a text between spaces, and for each line's two markers."""

    ids: Ints  # int64
    starts: Ints  # int64
    stops: Ints  # int64; a marker's span is empty
    line_starts: Ints  # [lines + 1] in pieces


@lean
def _is_plain(text: Bytes, start: int, stop: int) -> bool:
    """Whether a piece is surely one token of prose."""
    for place in range(start, stop):
        if not 97 <= text[_u(place)] | 32 <= 122:
            return stop - start == 1
    return True


@lean_kernel
def read_sentences(
    table: WordTable, text: Bytes, is_prose: bool, missing: int, pieces: TokenSpans
) -> None:
    """Look up each piece as it is spelled. One that `table` lacks gets the id `missing`, and so
    does a piece of prose that could be several tokens."""
    ids, starts, stops, line_starts = pieces
    count, place = 0, as_int(0)
    for line in range(len(line_starts) - 1):
        line_starts[line] = count
        ids[count], starts[count], stops[count] = START, place, place
        while True:
            count += 1
            start, place = _piece(text, place, as_int(_TEXT_SPACES))
            starts[_u(count)], stops[_u(count)] = start, place
            if start == place:
                break
            ids[_u(count)] = as_int(_hash(text, start, place))  # Until it is looked up.
        ids[count], count, place = END, count + 1, place + 1
    line_starts[-1] = count
    for piece in range(count):
        ahead = _u(ids[_u(min(piece + 16, count - 1))])
        prefetch(table.slots, 2 * np.int64(ahead >> _u(table.shift)))
        start, stop = starts[piece], stops[piece]
        if start < stop:
            word = _find(table, text, start, stop, np.uint64(ids[piece]))
            is_resolved = word != NOT_FOUND and (not is_prose or _is_plain(text, start, stop))
            ids[piece] = word if is_resolved else missing


@lean
def _digits(text: Bytes, place: int, value: int) -> tuple[int, int, int]:
    """Append digits to `value`. Returns it, where they end, and how many of them fitted."""
    used = 0
    while _ZERO <= text[_u(place)] <= _ZERO + 9:
        if value < 10**17:
            value, used = 10 * value + (as_int(text[_u(place)]) - _ZERO), used + 1
        place += 1
    return value, place, used


@lean
def _number(text: Bytes, start: int, stop: int) -> float:
    """A decimal number of a usual size, or NaN."""
    first = start + (text[start] == _MINUS or text[start] == _PLUS)
    value, place, digits = _digits(text, first, as_int(0))
    if place - first > digits:
        return np.nan
    exponent = 0
    if text[place] == _POINT:
        value, place, used = _digits(text, place + 1, value)
        digits, exponent = digits + used, -used
    if text[place] | 32 == _E:
        sign = text[place + 1]
        power, place, used = _digits(text, place + 1 + (sign in (_MINUS, _PLUS)), as_int(0))
        digits, exponent = min(digits, used), exponent + (-power if sign == _MINUS else power)
    if digits == 0 or place != stop or not -64 <= exponent <= 12:
        return np.nan
    return (-value if text[start] == _MINUS else value) * _POWERS[exponent + 64]


class NgramRows(NamedTuple):
    """The n-grams of a chunk of a file."""

    ids: Ints  # [length, rows] uint32
    values: Floats  # [2, rows] float64: a score and a backoff; or [1, rows], a count
    lines: Ints  # [rows] from 0


@lean_kernel
def read_arpa_rows(table: WordTable, text: Bytes, rows: NgramRows) -> int:
    """Read lines of a score, words and maybe a backoff. Returns how many; -1 if any is unusual."""
    count, place = 0, 0
    for line in range(len(rows.lines)):
        start, place = _field(text, place)
        if start < place:
            score, backoff = _number(text, start, place), 0.0
            for column in range(len(rows.ids)):
                start, place = _field(text, place)
                if start == place:
                    return -1
                word = _find(table, text, start, place, _hash(text, start, place))
                if word == NOT_FOUND:
                    return -1
                rows.ids[column, count] = word
            start, place = _field(text, place)
            if start < place:
                backoff = _number(text, start, place)
                start, place = _field(text, place)
            if start < place or np.isnan(score + backoff):
                return -1
            rows.values[0, count], rows.values[1, count] = score, backoff
            rows.lines[count] = line
            count += 1
        place += 1
    return count


@lean_kernel
def read_count_rows(strict: bool, table: WordTable, text: Bytes, rows: NgramRows) -> int:
    """Read lines of words and a count. Returns how many were kept; -1 if any is unusual.

    A word that `table` lacks is unusual if `strict`; otherwise its line is passed over.
    """
    count, place = 0, 0
    for line in range(len(rows.lines)):
        start, place = _field(text, place)
        if start < place:
            wanted = True
            for column in range(len(rows.ids)):
                if start == place:
                    return -1
                if wanted:
                    word = _find(table, text, start, place, _hash(text, start, place))
                    rows.ids[column, count], wanted = word, word != NOT_FOUND
                start, place = _field(text, place)
            value, stop, digits = _digits(text, start, as_int(0))
            if value == 0 or stop != place or digits != place - start:
                return -1
            start, place = _field(text, place)
            if start < place or (strict and not wanted):
                return -1
            rows.values[0, count], rows.lines[count] = value, line
            count += wanted
        place += 1
    return count
