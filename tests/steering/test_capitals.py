"""Boosted phrases are written with the user's capitals, and nothing else changes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar.steering.capitals import Capitals

PHRASES = ["Real Reaction", "iPhone", "GPU", "Will", "missal", "GADARENE", "van Gogh", "O'Neil"]


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ('a "real reaction," then', 'a "Real Reaction," then'),
        ("two Iphones, a gpu's fan and 买iphone了", "two iPhones, a GPU's fan and 买iPhone了"),
        ("Van gogh and van gogh met o'neil", "Van Gogh and van Gogh met O'Neil"),
        ("a real, reaction to unreal reactions", None),
        ("Missal will do for the Gadarene", None),
        ("A REAL REACTION", None),
    ],
)
def test_whole_phrases_get_their_capitals(heard, written):
    assert " ".join(Capitals(PHRASES).apply(heard.split())) == (written or heard)


def test_a_phrase_that_is_listed_in_two_ways_is_left_to_the_model():
    assert Capitals(["Apple", "apple", "MacOS", "macOS"]).apply(["apple", "macos"]) == [
        "apple",
        "macos",
    ]


@given(st.lists(st.sampled_from([" real", "Reaction.", " gpu", "-", "", " ", "o’neil", " 北 京"])))
def test_only_the_case_changes(words):
    assert list(map(str.lower, Capitals(PHRASES).apply(words))) == list(map(str.lower, words))
