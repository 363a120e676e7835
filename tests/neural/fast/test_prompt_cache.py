"""Prompts that start alike are read once, and that changes no result."""

import gc
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import tiny

from beamstar import BeamstarError, astar_search, beam_search, load_model, rank
from beamstar.neural.fast.prompt_cache import PromptCache
from beamstar.neural.fast.stacks import Decoder
from beamstar.neural.prefix_tree import SharedInput, Slots, planned
from beamstar.neural.scorer import chain

pytestmark = pytest.mark.slow

SYSTEM = list(range(10, 40))


@cache
def scorer_of(name, int8):
    return load_model(tiny(name), int8=int8)


@pytest.fixture
def rows(monkeypatch):
    """The tokens that go through the decoder."""
    read, run = [], Decoder.run

    def counted(self, tokens, *outputs):
        read.extend(tokens.ids)
        run(self, tokens, *outputs)

    monkeypatch.setattr(Decoder, "run", counted)
    return read


def search(kind, scorer, prompts):
    if kind == "rank":
        return rank(scorer, prompts, [[4], [5, 6], [5, 4, 4]], batch_size=3)
    if kind == "astar":
        results = astar_search(scorer, prompts, max_length=3, max_expanded=6)
    else:
        results = beam_search(scorer, prompts, beam_width=3, n_best=3, max_length=4, batch_size=3)
    return [result.hypotheses for result in results]


TOKENS = st.lists(st.integers(3, 5), min_size=1, max_size=12)


@given(
    name=st.sampled_from(["gpt2", "llama", "mistral", "phi3-long", "t5"]),
    int8=st.booleans(),
    kind=st.sampled_from(["beam", "astar", "rank"]),
    start=TOKENS,
    calls=st.lists(
        st.lists(st.tuples(st.integers(0, 12), TOKENS), min_size=1, max_size=4),
        min_size=1,
        max_size=3,
    ),
    capacity=st.sampled_from([0, 1, 5, 12, 1000]),
)
def test_results_are_the_same_to_the_last_bit_cold_warm_and_evicting(
    name, int8, kind, start, calls, capacity
):
    scorer = scorer_of(name, int8)
    engine, calls = scorer.engine, [[start[:n] + own for n, own in call] for call in calls]
    engine.prompts.clear()
    engine.prompts.capacity = 0
    unshared = [[search(kind, scorer, [prompt])[0] for prompt in call] for call in calls]
    engine.prompts.capacity = capacity
    for _ in ("cold", "warm"):
        assert [search(kind, scorer, call) for call in calls] == unshared
        assert engine.slots.used == len(engine.prompts) <= capacity


def test_a_shared_start_is_read_once_within_a_call_and_across_calls(rows):
    scorer = load_model(tiny("llama"))
    beam_search(scorer, [[*SYSTEM, 5, 6], [*SYSTEM, 7, 8]], max_length=1)
    assert sorted(rows) == [5, 6, 7, 8, *SYSTEM]
    rows.clear()
    beam_search(scorer, [[*SYSTEM, 5, 9, 9]], max_length=1)
    assert rows == [9, 9]


def test_with_no_memory_only_searches_under_way_share(rows):
    scorer = load_model(tiny("llama"), prompt_cache_mb=0)
    for _ in range(2):
        rows.clear()
        beam_search(scorer, [[*SYSTEM, 5], [*SYSTEM, 7]], max_length=1)
        assert sorted(rows) == [5, 7, *SYSTEM]


def test_the_cap_drops_what_was_used_least_recently(rows):
    scorer = load_model(tiny("llama"), prompt_cache_mb=1)
    config = tiny("llama").config
    token_bytes = 8 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    gc.disable()  # Reference counts alone must free the slots.
    try:
        for token in range(3, 83):
            beam_search(
                scorer, [[*SYSTEM, 5], [token, token + 1 - 2 * (token > 9), *SYSTEM]], max_length=1
            )
            assert scorer.engine.slots.used * token_bytes <= 10**6
    finally:
        gc.enable()
    assert scorer.engine.slots.used == 10**6 // token_bytes
    rows.clear()
    beam_search(scorer, [[*SYSTEM, 6], [3, 4, *SYSTEM]], max_length=1)
    assert len(rows) == 1 + 2 + len(SYSTEM)


def test_a_prompt_whose_reading_was_interrupted_is_read_again(monkeypatch):
    expected, scorer = (
        search("beam", load_model(tiny("llama")), [SYSTEM]),
        load_model(tiny("llama")),
    )
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Decoder, "run", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        search("beam", scorer, [SYSTEM])
    assert search("beam", scorer, [SYSTEM]) == expected


def test_a_token_whose_slot_is_being_freed_is_not_found():
    slots, prompts, late = Slots(), PromptCache(0), []

    def read(tokens):
        prefix = chain(SharedInput(None, len(tokens)), tokens)
        prompts.share([prefix])
        with planned([prefix], slots, Slots()):
            return prefix

    class Free(list):
        def append(self, slot):
            """Another thread starts the same prompt, just as one of its tokens is let go."""
            if slot == 1 and not late:
                late.append(read([7, 8, 9]))
            super().append(slot)

    slots.free = Free()
    read([7, 8, 9])
    assert set(late[0].path.tolist()).isdisjoint(slots.free)


def test_a_negative_cap_is_refused():
    with pytest.raises(BeamstarError, match="prompt_cache_mb must be a whole number"):
        load_model(tiny("llama"), prompt_cache_mb=-1)
