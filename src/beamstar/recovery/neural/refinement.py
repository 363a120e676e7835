"""Search by sampling from a surrogate of the neural model, and teaching it where the samples go.

A beam commits to the start of a paragraph before it has seen what that leaves for the end. Here a
whole ordering is always in hand. Each round

1. runs a few Markov chains over the surrogate, which costs about a ten-thousandth of a model's row
   for each move;
2. has the neural model read the sentences where the chains stopped;
3. adds every row of that reading to the surrogate.

A phrase that the surrogate overrates is soon sampled, read and marked down. The last surrogate
is then sampled many times more, with no model calls, to see what good orderings agree on.
"""

from collections.abc import Callable

import numpy as np

from beamstar._support.parallel import ordered_map
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import Float64s, Integers
from beamstar.recovery.neural.task import NeuralTask
from beamstar.recovery.sampling.breaks import cut_run_ons
from beamstar.recovery.sampling.consensus import Agreement
from beamstar.recovery.sampling.metropolis import sample
from beamstar.recovery.sampling.objective import Objective
from beamstar.recovery.sampling.proposals import proposals_for

# Tuned for BLEU with GPT-2 on the paragraphs of documents/tune.txt, alone and joined in threes.
# Temperatures are for each unit of 1 + ngram_weight. A long bag has more wrong candidates at each
# position, so it is sampled at a lower temperature. Settings that depend on the length have one
# value for each of these lengths.
_LENGTHS = (80, 140)
_FIRST_TEMPERATURES, _COOLING = (1.0, 0.8), 0.77  # The last round's is the first's times this.
_REHEATING = np.array([1.35, 1.15, 1.0])  # Each round cools through these multiples of it.
_WORDS_PER_ROUND = 480  # Enough sentences for the model's calls to be efficient.
_LEAST_BATCH = 32  # Fewer sentences than this wait for those of the next round.
_LEAST_LAST_BATCH = 4  # After the last round, fewer than this are left unread.
_LONGEST_SENTENCE = 60
_LEAST_CHAINS, _MOST_CHAINS = 4, 16
USUAL_ROWS_PER_WORD = 140  # A larger budget is spent on more chains, rounds and samples.
_MOVES_PER_PAIR, _MOST_MOVES_PER_WORD = 3, 80  # At each temperature.
_MOST_ROUNDS = 60
_ROWS_PER_SAMPLED_WORD = 0.1  # Sampling uses up budget too, so that a stalled search ends.
_CONSENSUS_SAMPLES, _CONSENSUS_CHAINS = 192, 8
_CONSENSUS_WORDS, _LEAST_CONSENSUS_SAMPLES = 100_000, 72  # A long bag gets fewer samples.
_CONSENSUS_TEMPERATURES = (0.95, 0.9)
_CONSENSUS_NGRAMS = (0.5, 0.1)  # The share of `ngram_weight` that the last surrogate still needs.
# The documents that were read vote too, by their true scores. In a sentence they hold most of the
# probability. In a paragraph they hold next to none, and the best one would outvote the samples.
_READ_VOTERS = 100
_READ_TEMPERATURE_PER_WORD, _LEAST_READ_TEMPERATURE = 0.1, 2.0
_READ_SHARE_AT = ([15, 25, 40], [0.8, 2 / 3, 0.0])  # lengths, and the share of the votes at each


class Refinement:
    """The chains of one bag. Their number, and so the result, does not depend on `threads`."""

    def __init__(self, task: NeuralTask, start: Integers, rows: int, threads: int) -> None:
        self._task, self._rows, self._threads, self._round = task, rows, threads, 0
        length = len(start)
        chains = min(max(round(_WORDS_PER_ROUND / length), _LEAST_CHAINS), _MOST_CHAINS)
        self._effort = max(1, rows / length / USUAL_ROWS_PER_WORD)
        self._paths = [start] * round(chains * self._effort**0.5)
        self._moves = length * min(_MOVES_PER_PAIR * length, _MOST_MOVES_PER_WORD)

    def run(self, halt: Halt, report: Callable[[float], None]) -> None:
        """Spend the rows. `report` is called with the share that is spent."""
        task = self._task
        while (spent := self._spent()) < 1 and not halt[0]:
            report(spent)
            cooled = self._for_length(_FIRST_TEMPERATURES) * _COOLING**spent
            objective = task.surrogate_objective(task.ngram_weight)
            runs = self._sample(objective, self._paths, cooled * _REHEATING, self._moves, halt)
            self._paths = [cut_run_ons(objective, run[-1], _LONGEST_SENTENCE) for run in runs]
            task.score(self._paths, halt, _LEAST_BATCH)
        task.score([], halt, _LEAST_LAST_BATCH)
        task.drop_unread()

    def agreement(self, halt: Halt) -> Agreement:
        """The votes of many samples of the last surrogate, and of the best documents read."""
        task, length = self._task, len(self._paths[0])
        starts = [self._paths[n % len(self._paths)] for n in range(_CONSENSUS_CHAINS)]
        count = min(_CONSENSUS_SAMPLES, max(_CONSENSUS_WORDS // length, _LEAST_CONSENSUS_SAMPLES))
        if self._spent() >= 1:  # Otherwise the time is up.
            count *= int(self._effort)
        temperature = self._for_length(_CONSENSUS_TEMPERATURES)
        temperatures = np.full(count // _CONSENSUS_CHAINS, temperature)
        ngram_weight = self._for_length(_CONSENSUS_NGRAMS) * task.ngram_weight
        objective = task.surrogate_objective(ngram_weight)
        samples = np.concatenate(
            self._sample(objective, starts, temperatures, self._moves * 2 // 3, halt)
        )
        read, share = task.ranked()[:_READ_VOTERS], np.interp(length, *_READ_SHARE_AT)
        weights = task.posterior(
            read, max(_READ_TEMPERATURE_PER_WORD * length, _LEAST_READ_TEMPERATURE)
        )
        return Agreement(
            task.symbols,
            len(task.words),
            [*samples, *(found.path for found in read)],
            [*np.full(len(samples), (1 - share) / len(samples)), *(share * weights)],
        )

    def _for_length(self, values: tuple[float, float]) -> float:
        return float(np.interp(len(self._paths[0]), _LENGTHS, values))

    def _spent(self) -> float:
        sampled = self._round * sum(map(len, self._paths))
        work = self._task.writer.cache.computed + _ROWS_PER_SAMPLED_WORD * sampled
        return max(work / self._rows, self._round / _MOST_ROUNDS)

    def _sample(
        self,
        objective: Objective,
        starts: list[Integers],
        temperatures: Float64s,
        moves: int,
        halt: Halt,
    ) -> list[Integers]:
        """For each chain, its path after each temperature."""
        temperatures = temperatures * (1 + objective.ngram_weight)
        proposals = proposals_for(objective, starts[0], temperatures[-1])
        self._round += 1

        def run_chain(number: int) -> Integers:
            seed = self._round * 1000 + number
            return sample(objective, proposals, starts[number], temperatures, moves, seed, halt)[0]

        return list(ordered_map(run_chain, range(len(starts)), self._threads, ahead=len(starts)))
