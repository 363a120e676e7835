"""The lines of `beamstar decode`: each becomes one search or several, and then one result."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from beamstar.cli import output
from beamstar.documents.required import RequiredInLine
from beamstar.documents.sentences import SourceReader, Split, joined
from beamstar.errors import BeamstarError
from beamstar.search.astar.search import astar_stream
from beamstar.search.beam.search import beam_stream
from beamstar.search.inputs import without_search
from beamstar.search.options import AStarOptions, BeamOptions
from beamstar.search.result import Result
from beamstar.search.scorer import Scorer


class Line(NamedTuple):
    number: int
    inputs: list[str]
    """What the model reads: nothing for a blank line."""
    sentences: list[str]
    """If it was split."""


class DecodedLine(NamedTuple):
    line: Line
    result: Result
    parts: list[Result]
    """One for each of the line's inputs."""


def split_lines(
    inputs: Iterable[str | None], read: SourceReader, split: Split, whole_flag: str | None
) -> Iterator[Line]:
    """None is a blank line. `whole_flag` is about a whole output, so `auto` then splits none."""
    for number, input in enumerate(inputs, 1):
        if input is None:
            yield Line(number, [], [])
            continue
        source = read(input)
        is_wanted = split == "sentences" or (split == "auto" and source.is_translation)
        sentences = source.sentences() if is_wanted else []
        if len(sentences) > 1 and split == "auto" and whole_flag:
            output.note(
                f"note: line {number} is not split, since {whole_flag} is about the whole output, "
                "and the model may drop some sentences; see --split and --glossary"
            )
            sentences = []
        if len(sentences) > 1:
            yield Line(number, [source.prompt + each.strip() for each in sentences], sentences)
        else:
            yield Line(number, [input], [])


def decode_lines(
    scorer: Scorer,
    lines: Iterable[Line],
    options: BeamOptions | AStarOptions,
    required: RequiredInLine | None = None,
) -> Generator[DecodedLine, None, None]:
    """Each line's result, once it and those before it are done. A blank line takes an index too.

    With `required`, that decodes the lines that were split, and `scorer` the others.
    """
    begun: deque[Line] = deque()
    search = partial(_results, options=options)

    def inputs() -> Iterator[str | Result]:
        for line in lines:
            begun.append(line)
            if not line.inputs or (required and line.sentences):  # It only keeps its place.
                yield without_search("blank")
            else:
                yield from line.inputs

    stream: Iterable[str | Result] = inputs()
    if isinstance(lines, list):  # They are all at hand, so no thread need wait for them.
        stream = list(stream)
        scorer.split_inputs([input for line in lines for input in line.inputs])  # For its notes.
    results = search(scorer, stream)
    for first in results:
        line = begun.popleft()
        if required and line.sentences:
            parts = required.decode(line.inputs, search)
            result = joined(parts, line.sentences, options.n_best)
            result = replace(result, optimal=False, bound=None)  # Other placings were not tried.
        else:
            parts = [first, *islice(results, max(len(line.inputs) - 1, 0))]
            result = joined(parts, line.sentences, options.n_best) if line.sentences else first
        yield DecodedLine(line, result, parts)


def _results(
    scorer: Scorer, inputs: Iterable[str | Result], options: BeamOptions | AStarOptions
) -> Iterator[Result]:
    outcomes = (
        astar_stream(scorer, inputs, options)
        if isinstance(options, AStarOptions)
        else beam_stream(scorer, inputs, options)
    )
    for _, _, outcome in outcomes:
        yield (
            without_search("error", str(outcome)) if isinstance(outcome, BeamstarError) else outcome
        )
