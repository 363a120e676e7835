"""Beam search and A* over a model that is one function."""

import numpy as np

import beamstar

WORDS = ["<end>", "the", "a", "cat", "dog", "sleeps"]
CHANCES = np.array(  # of each word, after each word; the first row starts a sentence
    [
        [0.01, 0.52, 0.44, 0.01, 0.01, 0.01],
        [0.01, 0.01, 0.01, 0.49, 0.47, 0.01],
        [0.01, 0.01, 0.01, 0.05, 0.91, 0.01],
        [0.16, 0.01, 0.01, 0.01, 0.01, 0.80],
        [0.16, 0.01, 0.01, 0.01, 0.01, 0.80],
        [0.95, 0.01, 0.01, 0.01, 0.01, 0.01],
    ]
)


def next_log_probs(inputs, prefixes):
    return np.log(CHANCES[[prefix[-1] if prefix else 0 for prefix in prefixes]])


scorer = beamstar.FunctionScorer(next_log_probs, end_ids=[0], vocabulary=WORDS)
(greedy,) = beamstar.beam_search(scorer, [None], beam_width=1, max_length=8)
(beam,) = beamstar.beam_search(scorer, [None], beam_width=4, max_length=8)
(exact,) = beamstar.astar_search(scorer, [None], max_length=8)
print("greedy:", greedy.text)
print("beam:  ", beam.text)
print("A*:    ", exact.text, "- proved:", exact.optimal)
