"""Reading folders of counts in the layout of Google's Web 1T, as stupid-backoff models."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from beamstar._support.options import check_positive
from beamstar._support.parallel import count_jobs, ordered_map
from beamstar._support.progress import Advance, Progress
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.io.files import open_bytes
from beamstar.ngram.arrays import Floats, Ints
from beamstar.ngram.formats.chunks import (
    Chunk,
    LineNumbers,
    RowReader,
    join_rows,
    quote,
    read_chunks,
    read_unigrams,
)
from beamstar.ngram.formats.scanner import NgramRows, read_count_rows
from beamstar.ngram.formats.store import Contents, Traits, describe_words
from beamstar.ngram.formats.trie_builder import (
    SortedLevel,
    build_trie,
    by_id,
    number_words,
    sort_levels,
)
from beamstar.ngram.limits import MAX_DEFAULT_JOBS, MAX_ORDER
from beamstar.ngram.text import MARKERS, encode
from beamstar.ngram.train.smoothing import START_LOG_PROB
from beamstar.ngram.trie import START
from beamstar.ngram.vocabulary import build_table

_SUFFIX = r"(\.gz|\.bz2|\.xz)?"


def _find_files(folder: Path) -> list[list[Path]]:
    """The files of each order."""
    orders: dict[int, list[Path]] = {}
    for length in range(1, MAX_ORDER + 1):
        pattern = re.compile((rf"{length}gm-\d+" if length > 1 else "vocab") + _SUFFIX)
        paths = sorted(p for p in folder.glob(f"{length}gms/*") if pattern.fullmatch(p.name))
        if paths or (folder / f"{length}gms").is_dir():  # A file may lie beside its unpacked copy.
            orders[length] = list({path.stem: path for path in reversed(paths)}.values())[::-1]
    if not orders.get(1):
        raise BeamstarError(
            f"{folder}: a folder, but not one of Web 1T counts: it has no 1gms/vocab.gz"
        )
    for length in range(2, max(orders) + 1):
        numbers = sorted(int(path.stem.split("-")[1]) for path in orders.get(length, []))
        if not numbers or numbers != list(range(len(numbers))):
            missing = min(set(range(len(numbers) + 1)) - set(numbers))
            raise BeamstarError(f"{folder}: {length}gms/{length}gm-{missing:04}.gz is missing")
    return list(orders.values())


def _chunks(paths: list[Path], advance: Advance) -> Iterator[Chunk]:
    for path in paths:
        with open_bytes(path) as stream:
            yield from read_chunks(stream, str(path))
        advance(1)


def _read_line(fields: list[bytes], length: int) -> tuple[list[bytes], int]:
    if len(fields) != length + 1:
        raise ValueError(f"expected a {length}-gram and a count, found {quote(b' '.join(fields))}")
    if not (fields[-1].isdigit() and len(fields[-1]) <= 18 and int(fields[-1])):
        raise ValueError(f"expected a count above 0, found {quote(fields[-1])}")
    return fields[:-1], int(fields[-1])


def read_web1t(
    folder: Path, keep_words: Iterable[str] | None, factor: float, progress: Progress
) -> Contents:
    """Each file is read once. With `keep_words`, only n-grams of those words are ever held."""
    log_factor, files = math.log(check_positive("factor", factor, 1)), _find_files(folder)
    with progress("Reading", sum(map(len, files))) as advance:
        unigrams = read_unigrams(_chunks(files[0], advance), _read_line)
        markers = [w if w in unigrams else w.upper() for w in map(str.encode, MARKERS)]
        total = sum(unigrams.values()) - unigrams.get(markers[START], 0)
        if not total:
            raise BeamstarError(f"{files[0][0]}: it lists no words")
        casing, knows_punctuation = describe_words(number_words(list(unigrams))[0])
        if keep_words is not None:
            wanted = {*markers, *map(encode, keep_words)}
            unigrams = {word: count for word, count in unigrams.items() if word in wanted}
        listed = sorted(unigrams, key=unigrams.__getitem__, reverse=True)
        words, ids = number_words(listed)
        counts = [by_id(ids, np.array([unigrams[w] for w in listed], float), len(words), 0.5)]
        strict = keep_words is None
        spelled, kernel = markers + words[len(MARKERS) :], partial(read_count_rows, strict)
        reader = RowReader(spelled, kernel, _read_line, numbers=1, strict=strict)
        ngrams, line_numbers = [], {}
        for length, paths in enumerate(files[1:], 2):
            line_numbers[length] = LineNumbers()
            rows = _read_order(reader, _chunks(paths, advance), length, line_numbers[length])
            ngrams.append(rows.ids)
            counts.append(rows.values[0])

    def refuse_repeats(length: int, repeats: Ints) -> None:
        raise line_numbers[length].error(int(repeats.min()), f"this {length}-gram is listed twice")

    levels = sort_levels(len(words), ngrams, refuse_repeats)
    levels, log_probs = _divide(levels, counts, total, folder)
    backoffs = [np.zeros(len(level.keys), np.float32) for level in levels[:-1]]
    traits = Traits(
        "stupid-backoff", "whitespace", casing, False, knows_punctuation, total, log_factor
    )
    return Contents(traits, build_table(words), build_trie(levels, log_probs, backoffs, log_factor))


def _read_order(
    reader: RowReader, chunks: Iterator[Chunk], length: int, line_numbers: LineNumbers
) -> NgramRows:
    blocks = []
    for chunk, rows in ordered_map(
        lambda chunk: (chunk, reader.read(chunk, length)), chunks, count_jobs(most=MAX_DEFAULT_JOBS)
    ):
        line_numbers.add(chunk, rows.lines)
        blocks.append(rows)
    ids = join_rows((rows.ids for rows in blocks), length, np.uint32)
    return NgramRows(
        ids, join_rows((rows.values for rows in blocks), 1, np.float64), np.empty(0, np.int64)
    )


def _divide(
    levels: list[SortedLevel], counts: list[Floats], total: int, folder: Path
) -> tuple[list[SortedLevel], list[Floats]]:
    """Each n-gram's count over its history's. One whose history has no count is left out."""
    log_probs = [np.log(counts[0] / total)]
    log_probs[0][START] = START_LOG_PROB
    kept_levels, below, orphans = levels[:1], counts[0], 0
    for level, listed in zip(levels[1:], counts[1:], strict=True):
        history, own = below[level.parents], level.arrange(listed, 0)
        orphans += int(((history == 0) & (own > 0)).sum())
        own[history == 0] = 0
        kept = own > 0
        parents = (np.cumsum(below > 0) - 1)[level.parents[kept]]
        kept_levels.append(SortedLevel.of(parents, level.words[kept]))
        log_probs.append(np.log(np.minimum(own[kept] / history[kept], 1)))
        below = own
    if orphans:
        warnings.warn(
            f"{folder}: left out {orphans:,} n-grams whose history has no count",
            BeamstarWarning,
            stacklevel=3,
        )
    return kept_levels, log_probs
