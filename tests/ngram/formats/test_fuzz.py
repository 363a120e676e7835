"""Any damage to a model's file gives a `BeamstarError` that names it, or a model whose kernels
agree with the slow definitions.

The last test runs the others again with bounds checks. Set BEAMSTAR_EXAMPLES=20000 for a long run.
"""

import gzip
import json
import math
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ngram_reference import count_ngrams, entries_of, zipf_lines

from beamstar import BeamstarError, NgramModel
from beamstar.ngram.formats import chunks, store
from beamstar.ngram.formats.scanner import NgramRows, as_text, read_arpa_rows
from beamstar.ngram.query.scoring import score_ids
from beamstar.ngram.trie import END, START

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
SPHINX = Path(__file__).parents[1] / "fixtures" / "sphinx.lm.bin.gz"
SPHINX_TABLES = range(36, 36 + 3 * 4 * 2**16)
fillings = st.binary(min_size=1, max_size=4) | st.sampled_from(
    [
        b"\xff" * 4,
        b"\xff" * 8,
        bytes(4),
        b"\xff\xff\x7f\x7f",
        b"\n",
        b" ",
        b"\\",
        b"e9",
        b"-",
        b"9" * 9,
    ]
)
changes = st.lists(st.tuples(st.integers(0, 10**9), fillings), min_size=1, max_size=4)


LINES = [*zipf_lines(8, words=9), "averylongword w1"]
BOUNDS_ARE_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    model = NgramModel.train(LINES, 3, "kneser-ney")
    model.save(folder / "ours")
    model.save(folder / "arpa", format="arpa")
    return folder


def load(path, data=None, **options):
    """The model, or the message of its refusal."""
    if data is not None:
        path.write_bytes(data)
    try:
        return NgramModel.load(path, **options)
    except BeamstarError as error:
        assert str(error).startswith(str(path))
        return str(error)


def load_both_ways(path, data=None):
    """Read a text format in Python and with the kernel, which must agree."""
    outcomes = []
    for least in (math.inf, 0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(chunks, "MIN_KERNEL_BYTES", least)
            outcomes.append(load(path, data))
    slow, fast = outcomes
    if isinstance(slow, str) or isinstance(fast, str):
        assert slow == fast
    else:
        for ours, expected in zip(fast.trie, slow.trie, strict=True):
            assert ours == pytest.approx(expected, rel=1e-6)
    return fast


def assert_consistent(model):
    """The scoring kernel gives what NumPy's next-word scores do, and none passes the maximum."""
    if isinstance(model, str):
        return
    words = range(END + 1, len(model.vocabulary))
    ids = [START, *words, *reversed(words), END]
    scores = score_ids(model.trie, np.array(ids), np.array([0, len(ids)])).log_probs
    (state,) = model.start([""])
    for word, score in zip(ids[1:], scores[1:], strict=True):
        assert score == pytest.approx(model.log_probs([state])[0, word], rel=1e-6, abs=1e-6)
        assert score <= model.max_log_prob * (1 + 1e-6) + 1e-6
        (state,) = model.advance([state], [word])


def assert_usable(model, folder):
    """An unchecked file may give wrong scores, but every use of it gives a whole answer."""
    if isinstance(model, str):
        return
    texts = [*LINES, " ".join(model.vocabulary), "a-very-long-unknown-word"]
    for each in (model, model.restrict(["w1", "w2"])):
        assert each.score_batch(texts).shape == (len(texts),)
        assert each.log_probs(each.start(texts)).shape == (len(texts), len(each.vocabulary))
        assert not each.max_log_prob < 0
    model.save(folder / "again.arpa")
    assert (folder / "again.arpa").read_bytes().count(b"\n") >= sum(model.ngram_counts)


def overwrite(data, places, changes):
    data = bytearray(data)
    for place, filling in changes:
        start = places[place % len(places)]
        data[start : start + len(filling)] = filling
    return bytes(data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Unchecked scores may be NaN.
@given(changes)
@example([(5885, b"\x7f")])  # A signalling NaN among the backoffs.
def test_our_arrays(folder, changes):
    data = (folder / "ours").read_bytes()
    damaged = overwrite(data, range(4096, len(data.rstrip(b"\0"))), changes)
    assert isinstance(load(folder / "damaged", damaged), str) == (damaged != data)
    assert_usable(load(folder / "damaged", verify=False), folder)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.data(), json_values | st.lists(st.integers(0, 50), max_size=4) | st.integers(0, 99))
def test_our_header_with_a_right_checksum(folder, data, value):
    whole = (folder / "ours").read_bytes()
    magic, version, length, _, checksum = store._PREFIX.unpack_from(whole)
    header = json.loads(whole[store._PREFIX.size :][:length])
    encoded = json.dumps(header | {data.draw(st.sampled_from(sorted(header))): value}).encode()
    prefix = store._PREFIX.pack(magic, version, len(encoded), zlib.crc32(encoded), checksum)
    damaged = (prefix + encoded).ljust(4096, b"\0") + whole[4096:]
    assert_usable(load(folder / "damaged", damaged), folder)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(changes, st.none() | st.integers(0, 10**6))
def test_sphinx(folder, changes, cut):
    data = gzip.decompress(SPHINX.read_bytes())
    places = [*range(19, SPHINX_TABLES.start + 16), *range(SPHINX_TABLES.stop - 16, len(data))]
    damaged = overwrite(data, places, changes)[: cut and places[cut % len(places)]]
    assert_consistent(load(folder / "damaged", damaged))


def test_the_sphinx_fixture_is_the_model_that_it_was_written_from(folder):
    """By pocketsphinx's `NGramModel.write`, from the ARPA file of `folder`."""
    theirs, ours = entries_of(NgramModel.load(SPHINX)), entries_of(load(folder / "arpa"))
    assert theirs.keys() == ours.keys()
    assert np.array([theirs[key] for key in ours]) == pytest.approx(
        np.array([*ours.values()]), abs=1e-3
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(changes)
def test_arpa(folder, changes):
    data = (folder / "arpa").read_bytes()
    assert_consistent(
        load_both_ways(folder / "damaged", overwrite(data, range(len(data)), changes))
    )


@given(st.data(), st.sampled_from(b"0123456789-.e\n\t "))
def test_arpa_with_one_wrong_character(folder, data, character):
    """Most of these still load, where most of the damage above is refused."""
    damaged = bytearray((folder / "arpa").read_bytes())
    digits = [place for place, byte in enumerate(damaged) if chr(byte).isdigit()]
    damaged[data.draw(st.sampled_from(digits))] = character
    assert_consistent(load_both_ways(folder / "damaged", damaged))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(changes)
def test_web1t(folder, changes):
    counts = count_ngrams(LINES, 2)
    for length, name in [(1, "1gms/vocab"), (2, "2gms/2gm-0000")]:
        lines = (f"{' '.join(ngram)}\t{n}\n" for ngram, n in counts.items() if len(ngram) == length)
        data, path = "".join(lines).encode(), folder / "counts" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(overwrite(data, range(len(data)), changes) if length > 1 else data)
    assert_consistent(load_both_ways(folder / "counts"))


@pytest.mark.slow
def test_with_bounds_checks(folder):
    if BOUNDS_ARE_CHECKED:  # Prove it, with rows that have no room for a backoff.
        rows = NgramRows(np.zeros((1, 1), np.uint32), np.zeros((1, 1)), np.zeros(1, np.int64))
        with pytest.raises(IndexError):
            read_arpa_rows(load(folder / "ours").contents.table, as_text(b"-1 w1\n"), rows)
        return
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
