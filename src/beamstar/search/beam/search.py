"""Beam search over any Scorer, many inputs at a time."""

from collections.abc import Iterable, Iterator

from beamstar._support.options import checks_names
from beamstar.errors import BeamstarError
from beamstar.search.beam.batching import beam_outcomes
from beamstar.search.defaults import Stop
from beamstar.search.inputs import (
    Done,
    InputStream,
    ListFeed,
    check_stream,
    feed_of,
    in_order,
    named,
    without_search,
)
from beamstar.search.observer import Observer
from beamstar.search.options import BeamOptions, Normalization, translates_generate
from beamstar.search.problem import check_arguments, defaults_of
from beamstar.search.result import Result
from beamstar.search.scorer import Input, Scorer


@translates_generate
@checks_names
def beam_search(
    scorer: Scorer,
    inputs: Iterable[Input],
    *,
    beam_width: int | None = None,
    n_best: int = BeamOptions.n_best,
    alpha: float | None = None,
    normalization: Normalization = BeamOptions.normalization,
    reward: float = BeamOptions.reward,
    min_length: int | None = None,
    max_length: int | None = None,
    stop: Stop | None = None,
    groups: int = BeamOptions.groups,
    diversity: float = BeamOptions.diversity,
    sample: bool = BeamOptions.sample,
    seed: int = BeamOptions.seed,
    batch_size: int = BeamOptions.batch_size,
    max_rows: int = BeamOptions.max_rows,
    observer: Observer | None = None,
) -> list[Result]:
    """Search for the best outputs of a model, keeping the best few prefixes at each step.

    T generated tokens score `log_prob / divisor(T) + reward * T`.

    Args:
        scorer: The model.
        inputs: One entry for each search, such as a prompt or a source sentence.
        beam_width: Prefixes kept at each step, from 1 to 100,000. 1 is greedy search. None is the
            model's own setting, or else 4.
        n_best: The most hypotheses in each result. A beam of 2 or more that is too narrow to find
            so many runs again, wider.
        alpha: Length normalisation, from -10 to 10: 0 is none, and 1 is the mean. None is the
            model's own setting, or else 0.7.
        normalization: What the log-probability of T tokens is divided by: `T ** alpha` (`power`),
            or `((5 + T) / 6) ** alpha` (`gnmt`).
        reward: Added to the score for each token.
        min_length: The fewest tokens before the end token. None is the model's own setting.
        max_length: The most tokens to generate, with the end token. None is the model's own
            setting.
        stop: When an input is closed. `safe`: when no prefix could enter the n-best list at any
            length. `transformers`: as `generate` does. `first`: once `beam_width` have finished.
            `auto`: for a Hugging Face model, as soon as either of the first two would, and without
            following loops; otherwise `safe`. `reply`: as `auto`, and soon after the answer, which
            streams. None is the model's own setting: `reply` for a chat model, and usually `auto`.
        groups: Split the beam into this many groups, which avoid each other's tokens.
        diversity: What a token costs a group, for each earlier group's prefix that took it at this
            step.
        sample: Draw `n_best` sequences without replacement, instead of maximising.
        seed: The seed of `sample`.
        batch_size: Inputs searched at once. It changes no result.
        max_rows: The most prefixes in one model call. It changes no result.
        observer: Called with a `Step` after each step of each search.

    Returns:
        A result for each input, in their order.

    Raises:
        BeamstarError: An input cannot be searched. The message has its index.
    """
    options = BeamOptions.with_defaults(defaults_of(scorer), locals())
    results = dict(beam_results(scorer, inputs, options))
    return [results[index] for index in range(len(results))]


@translates_generate
@checks_names
def iter_beam_search(
    scorer: Scorer,
    inputs: InputStream,
    *,
    beam_width: int | None = None,
    n_best: int = BeamOptions.n_best,
    alpha: float | None = None,
    normalization: Normalization = BeamOptions.normalization,
    reward: float = BeamOptions.reward,
    min_length: int | None = None,
    max_length: int | None = None,
    stop: Stop | None = None,
    groups: int = BeamOptions.groups,
    diversity: float = BeamOptions.diversity,
    sample: bool = BeamOptions.sample,
    seed: int = BeamOptions.seed,
    batch_size: int = BeamOptions.batch_size,
    max_rows: int = BeamOptions.max_rows,
    observer: Observer | None = None,
) -> Iterator[Result]:
    """`beam_search` for a stream: it takes inputs as it needs them, and yields in their order.

    Another thread reads an iterator or a queue. While that waits, the running searches go on, and
    their results are yielded. An error of the iterator is raised after the results before it.

    Args:
        scorer: The model.
        inputs: Any iterable, which may block or never end; or a queue, which None ends.
        beam_width: Prefixes kept at each step, from 1 to 100,000. 1 is greedy search. None is the
            model's own setting, or else 4.
        n_best: The most hypotheses in each result. A beam of 2 or more that is too narrow to find
            so many runs again, wider.
        alpha: Length normalisation, from -10 to 10: 0 is none, and 1 is the mean. None is the
            model's own setting, or else 0.7.
        normalization: What the log-probability of T tokens is divided by: `T ** alpha` (`power`),
            or `((5 + T) / 6) ** alpha` (`gnmt`).
        reward: Added to the score for each token.
        min_length: The fewest tokens before the end token. None is the model's own setting.
        max_length: The most tokens to generate, with the end token. None is the model's own
            setting.
        stop: When an input is closed. `safe`: when no prefix could enter the n-best list at any
            length. `transformers`: as `generate` does. `first`: once `beam_width` have finished.
            `auto`: for a Hugging Face model, as soon as either of the first two would, and without
            following loops; otherwise `safe`. `reply`: as `auto`, and soon after the answer, which
            streams. None is the model's own setting: `reply` for a chat model, and usually `auto`.
        groups: Split the beam into this many groups, which avoid each other's tokens.
        diversity: What a token costs a group, for each earlier group's prefix that took it at this
            step.
        sample: Draw `n_best` sequences without replacement, instead of maximising.
        seed: The seed of `sample`.
        batch_size: Inputs searched at once. It changes no result.
        max_rows: The most prefixes in one model call. It changes no result.
        observer: Called with a `Step` after each step of each search.

    Returns:
        A result for each input, as soon as it and those before it are done. For an input that
        cannot be searched, `stop_reason` is `error`, and `reason` has its index and the cause.
    """
    options = BeamOptions.with_defaults(defaults_of(scorer), locals())
    return (
        outcome if isinstance(outcome, Result) else without_search("error", str(named(i, outcome)))
        for i, _, outcome in beam_stream(scorer, check_stream(scorer, inputs), options)
    )


def beam_stream(scorer: Scorer, inputs: Iterable[Input], options: BeamOptions) -> Iterator[Done]:
    """The outcomes of a list or an iterator of inputs, in their order."""
    with feed_of(scorer, inputs) as feed:
        yield from in_order(beam_outcomes(scorer, feed, options))


def beam_results(
    scorer: Scorer, inputs: Iterable[Input], options: BeamOptions, first_index: int = 0
) -> Iterator[tuple[int, Result]]:
    """Yield each input's index and result as soon as its search ends. A bad input is an error.

    Where `inputs` is part of a longer list, `first_index` is its place there.
    """
    feed = ListFeed(check_arguments(scorer, inputs), first_index, at_once=True)
    for index, _, outcome in beam_outcomes(scorer, feed, options):
        if isinstance(outcome, BeamstarError):
            raise named(index, outcome) from outcome
        yield index, outcome
