"""Any damage to a model's file gives a `BeamstarError`, or a model that can be used.

Set BEAMSTAR_EXAMPLES=20000 and NUMBA_BOUNDSCHECK=1, with a new NUMBA_CACHE_DIR, for a long run.
"""

import io
import json
import zlib
from contextlib import suppress

import pocketsphinx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ngram_reference import exercise, zipf_lines

from beamstar import BeamstarError, NgramModel
from beamstar._support.progress import no_progress
from beamstar.ngram.formats import rows, store
from beamstar.ngram.formats.arpa_writer import write_arpa

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning", "error::RuntimeWarning")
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


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    model = NgramModel.train([*zipf_lines(8, words=9), "averylongword w1"], 3, "kneser-ney")
    model.save(folder / "ours")
    model.save(folder / "arpa", format="arpa")
    sphinx = pocketsphinx.NGramModel.readfile(str(folder / "arpa"))
    sphinx.write(str(folder / "sphinx"), sphinx.str_to_type("bin"))
    return folder


def use(folder, data):
    (folder / "damaged").unlink(missing_ok=True)  # An earlier model may still map it.
    (folder / "damaged").write_bytes(data)
    with suppress(BeamstarError):
        model = NgramModel.load(folder / "damaged", verify=False)
        exercise(model)
        exercise(model.restrict(["w1", "w2"]))
        write_arpa(io.BytesIO(), model.contents, no_progress)


def overwrite(data, places, changes):
    data = bytearray(data)
    for place, filling in changes:
        start = places[place % len(places)]
        data[start : start + len(filling)] = filling
    return bytes(data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Unchecked scores may be NaN.
@given(changes)
@example([(5885, b"\x7f")])  # A signalling NaN among the backoffs.
def test_our_arrays_unchecked(folder, changes):
    data = (folder / "ours").read_bytes()
    use(folder, overwrite(data, range(4096, len(data.rstrip(b"\0"))), changes))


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
    use(folder, (prefix + encoded).ljust(4096, b"\0") + whole[4096:])


@given(changes, st.none() | st.integers(0, 10**6))
def test_sphinx(folder, changes, cut):
    data = (folder / "sphinx").read_bytes()
    places = [*range(19, SPHINX_TABLES.start + 16), *range(SPHINX_TABLES.stop - 16, len(data))]
    use(folder, overwrite(data, places, changes)[: cut and places[cut % len(places)]])


@given(changes, st.sampled_from([0, 2**16]))
def test_arpa(folder, changes, worth_compiling):
    data = (folder / "arpa").read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "WORTH_COMPILING", worth_compiling)
        use(folder, overwrite(data, range(len(data)), changes))
