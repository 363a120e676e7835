import bz2
import gzip
import lzma
import os

import pytest

from beamstar import BeamstarError, files
from beamstar._support.files import compressing, read_lines, write_atomically

LINES = ["naïve a", "", "日本 \u2028 b"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_as_people_save_it(tmp_path, pack, encoding, end):
    (tmp_path / "text").write_bytes(pack(end.join(LINES).encode(encoding)))
    assert list(read_lines(tmp_path / "text")) == LINES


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
    with pytest.raises(BeamstarError, match=message):
        list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("nameless", [True, False])
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.setattr(files, "_open_nameless", lambda _: None)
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
