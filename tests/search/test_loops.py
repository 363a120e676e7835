from hypothesis import given
from hypothesis import strategies as st

from beamstar.search.loops import ends_in_loop, repeating

TOKENS = st.lists(st.integers(0, 2), max_size=12)


@given(st.integers(0, 12), st.integers(1, 50), st.integers(0, 60))
def test_a_loop_needs_a_whole_copy_and_eight_repeated_tokens(before, period, repeated):
    tokens = [*range(100, 100 + before)] + [i % period for i in range(period + repeated)]
    assert ends_in_loop(tokens) == (period <= 48 and repeated >= max(period, 8))


@given(TOKENS, st.integers(1, 4))
def test_repeating_lists_the_tokens_that_complete_a_known_ngram(tokens, size):
    known = [tokens[i : i + size] for i in range(len(tokens) - size + 1)]
    expected = {token for token in range(3) if [*tokens, token][-size:] in known}
    assert set(repeating(tokens, size)) == expected
