"""`recover`: from a bag to its most probable documents."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Unpack

from beamstar._support.options import check_many
from beamstar._support.progress import Progress
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.index import Bag
from beamstar.recovery.cancellation import Halt, map_cancellable
from beamstar.recovery.options import RecoveryKeywords, RecoveryOptions, takes_options
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.result import Recovery


@takes_options(RecoveryKeywords)
def recover(
    bag: Bag,
    lm: NgramModel | FilePath | None = None,
    *,
    progress: Progress | None = None,
    jobs: int | None = None,
    **options: Unpack[RecoveryKeywords],
) -> Recovery:
    """Find the most probable document that has the index `bag`.

    Args:
        bag: A line of words, the words, or `{word: count}`. A pair is `"first second"` or a tuple.
        lm: An n-gram model or its file. None is the default English model.
        kind: What the index kept: `counts`, counts without `stopwords`, an `indicator` of each
            word's presence, or counts of `bigrams`.
        length: The number of tokens in the document, instead of an estimate.
        stop_words: The words that the index left out: `english`, `sklearn`, `one-letter`, a file,
            several of these joined by `+`, or the words themselves.
        estimator: A `LengthEstimator` or its file, for the kinds that hide the length.
        breaks: Whether the bag may hold several sentences. `auto` goes by its size and end marks.
        search: `auto` widens until it has a proof or its budget is spent. The others are `greedy`,
            `beam` and `astar`.
        heuristic: The future cost. None is the search's usual one.
        prune: What A* drops when its queue is full.
        beam_width: The beam's width, or for `auto` its widest beam. It replaces `effort`.
        max_states: The most prefixes held in memory.
        n_best: How many distinct orderings to find.
        time_limit: Seconds a document; then the best so far is given. Results then depend on the
            machine.
        neural: A causal model to use beside the n-grams: any `Scorer` that has text, or what
            `load_model` takes.
        ngram_weight: The n-gram score's weight beside the neural one.
        observer: Called with each `Step` of the search, such as a `Trace`.
        effort: How much work to spend: `low`, `normal` or `high`. It is counted in work, not in
            seconds, so results repeat.
        starts_with: Text, or a list of tokens, that the document starts with. Capitals and marks
            that the index lost are ignored, here and in the next two.
        ends_with: Text that the document ends with.
        keep: Runs of words that the document holds somewhere. They may overlap.
        chunks: A separator, such as `/`, that cuts a line into chunks which stay whole. An entry
            of a list or a mapping always stays whole.
        examples: Known texts of the same kind as the document, or their file. The model adapts to
            their phrases, and to the shapes of their numbers and ids.
        progress: Shows how far a neural search is. It is called with a label and a number of
            steps, and returns a context manager that gives a function to advance it.
        jobs: Cores to use; None is all. One bag uses several only with a neural model.
    """
    recoverer = Recoverer(lm, RecoveryOptions.of(options), jobs)
    [result] = map_cancellable(partial(recoverer, progress=progress), [bag], 1)
    return result


@takes_options(RecoveryKeywords)
def recover_all(
    bags: Iterable[Bag],
    lm: NgramModel | FilePath | None = None,
    *,
    progress: Progress | None = None,
    jobs: int | None = None,
    **options: Unpack[RecoveryKeywords],
) -> Iterator[Recovery]:
    """Recover each bag, several at once, and yield the results in order.

    The other arguments are those of `recover`.

    Args:
        bags: Any iterable of bags. It is read as results are asked for, by the thread that asks.
        observer: Called with each `Step`, whose `input` is its bag's place in `bags`. Calls for
            different bags may come from different threads.
        jobs: Cores to use; None is all.
    """
    check_many("bags", bags)
    if isinstance(bags, Mapping):  # Each of its keys would be a bag.
        raise BeamstarError("bags must be a list, not a mapping; for one bag, call recover")
    recoverer = Recoverer(lm, RecoveryOptions.of(options), jobs)

    def recover_one(numbered: tuple[int, Bag], halt: Halt) -> Recovery:
        return recoverer(numbered[1], halt, index=numbered[0], progress=progress)

    return map_cancellable(recover_one, enumerate(bags), recoverer.jobs)
