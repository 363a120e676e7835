"""A NumPy recurrent network, decoded through the classic interface.

The network is an echo state network: its recurrent weights are random, and only the output layer
is fitted, by least squares. It learns to spell the name of a digit.
"""

import numpy as np

from beamstar.classic import beam_search

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
LETTERS = "^$abcdefghijklmnopqrstuvwxyz"
START, END, HIDDEN = 0, 1, 96

random = np.random.default_rng(0)
encoder = random.normal(size=(len(NAMES), HIDDEN))
embedding = random.normal(size=(len(LETTERS), HIDDEN))
recurrence = random.normal(size=(HIDDEN, HIDDEN)) / HIDDEN**0.5


def initial_state(X):
    return encoder[X[:, 0]].mean(axis=0, keepdims=True)


def next_state(tokens, states):
    return np.tanh(embedding[tokens] + states @ recurrence)


def fit():
    states, targets = [], []
    for digit, name in enumerate(NAMES):
        state = initial_state(np.array([[digit]]))
        for before, letter in zip(f"^{name}", f"{name}$", strict=True):
            state = next_state([LETTERS.index(before)], state)
            states.append(state[0])
            targets.append(8.0 * np.eye(len(LETTERS))[LETTERS.index(letter)])
    return np.linalg.lstsq(np.array(states), np.array(targets))[0]


output_weights = fit()


def generate(X, Y_tm1, state_tm1):
    state = next_state(Y_tm1, state_tm1)
    odds = np.exp(state @ output_weights)
    return state, odds / odds.sum(axis=1, keepdims=True), None


for digit in (3, 7):
    (best,) = beam_search(initial_state, generate, [digit], START, END, beam_width=4)
    spelled = "".join(LETTERS[token] for token in best.to_sequence_of_values()[1:-1])
    print(digit, spelled, f"(cost {best.cum_cost:.2f})")
