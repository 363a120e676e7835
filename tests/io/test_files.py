import bz2
import gzip
import lzma
import os
import tracemalloc

import pytest

from beamstar import BeamstarError
from beamstar.io import files, writing
from beamstar.io.files import read_blocks, read_lines, read_text
from beamstar.io.writing import check_output, compressing, write_atomically

LINES = ["naïve a", "", "日本 \u2028 b"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_as_people_save_it(tmp_path, pack, encoding, end):
    (tmp_path / "text").write_bytes(pack(end.join(LINES).encode(encoding)))
    assert list(read_lines(tmp_path / "text")) == LINES
    assert read_text(tmp_path / "text") == "\n".join([*LINES, ""])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\nb\0\n", "line 2: this is binary data"),
        ("a\né".encode("latin-1"), "line 2: byte 0xe9 is not UTF-8"),
        (gzip.compress(b"a\n" * 99, mtime=0)[:-9], "damaged or cut short"),
        (lzma.compress(b"a\n" * 99)[:-9], "damaged or cut short"),
        ("a".encode("utf-16") + b"x", "not valid utf-16"),
    ],
)
def test_what_is_not_text(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    for read in (read_lines, read_blocks):
        with pytest.raises(BeamstarError, match=message):
            list(read(tmp_path / "text"))


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_blocks_hold_the_lines_wherever_they_are_cut(tmp_path, monkeypatch, size):
    monkeypatch.setattr(files, "_BLOCK", size)
    (tmp_path / "text").write_bytes("a long first line\r\n\ufeffb\r\rc\ufeffd".encode())
    blocks = list(read_blocks(tmp_path / "text"))
    assert "".join(blocks) == "a long first line\nb\n\nc\ufeffd\n"
    assert max(map(len, blocks)) <= 2 * size


def test_a_line_may_be_as_long_as_the_limit(tmp_path):
    (tmp_path / "text").write_text("abc\nabcd\n")
    assert list(read_lines(tmp_path / "text", 4)) == ["abc", "abcd"]
    with pytest.raises(BeamstarError, match=r"line 2: .* limit of 3 characters"):
        list(read_lines(tmp_path / "text", 3))


@pytest.mark.parametrize("read", [read_lines, read_text])
def test_a_huge_packed_line_is_refused_in_little_memory(tmp_path, read):
    (tmp_path / "text").write_bytes(gzip.compress(b"a " * 2**19) * 8000)  # One line of 8 GB.
    tracemalloc.start()
    with pytest.raises(BeamstarError, match="limit of 16,777,216 characters"):
        list(read(tmp_path / "text"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * files.MAX_LINE


@pytest.mark.parametrize("nameless", [True, False])
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.setattr(writing, "_open_nameless", lambda *_: None)
    path = tmp_path / "file"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["file"]
    (tmp_path / "link").symlink_to(path)
    with write_atomically(tmp_path / "link") as stream:
        stream.write(b"new")
    assert path.read_text() == "new" and path.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["file", "link"]


def test_only_a_plain_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [(".", "a folder"), ("pipe", "not a plain file"), ("no/file", "No such")]:
        with pytest.raises(BeamstarError, match=cause), write_atomically(tmp_path / name):
            pass


@pytest.mark.parametrize(("name", "unpack"), [("a.gz", gzip), ("a.BZ2", bz2), ("a.xz", lzma)])
def test_a_name_asks_for_compression(tmp_path, name, unpack):
    with write_atomically(tmp_path / name) as stream, compressing(stream, name) as target:
        target.write(b"text")
    assert unpack.decompress((tmp_path / name).read_bytes()) == b"text"


def test_a_path_is_checked_without_a_trace(tmp_path):
    (tmp_path / "old").write_text("old")
    check_output(tmp_path / "old", [])
    check_output(tmp_path / "new", [tmp_path / "old", None, "hf:name"])
    assert os.listdir(tmp_path) == ["old"] and (tmp_path / "old").read_text() == "old"
    with pytest.raises(BeamstarError, match=r"cannot write .*No such"):
        check_output(tmp_path / "no" / "file", [])


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_no_output_under_any_name(tmp_path, link):
    (tmp_path / "input").write_text("words")
    link(tmp_path / "input", tmp_path / "other")
    with pytest.raises(BeamstarError, match="is an input"):
        check_output(tmp_path / "other", [tmp_path / "input"])


def test_a_private_file_replaces_a_public_one(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "file").chmod(0o644)
    with write_atomically(tmp_path / "file", private=True) as stream:
        stream.write(b"new")
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_the_work_is_kept_where_an_open_file_cannot_be_replaced(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")  # As on Windows.

    monkeypatch.setattr(os, "replace", refuse)
    (tmp_path / "file").write_text("old")
    with (
        pytest.raises(BeamstarError, match="in use") as raised,
        write_atomically(tmp_path / "file") as stream,
    ):
        stream.write(b"new")
    (kept,) = tmp_path.glob("file.*.new")
    assert str(kept) in str(raised.value)
    assert (kept.read_text(), (tmp_path / "file").read_text()) == ("new", "old")
