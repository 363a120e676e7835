"""What commands write: never over an input, privately, in order, and as plain text."""

import io
import sys

import pytest

from beamstar.cli import output

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "command",
    [
        "recover -i FILE --trace FILE",
        "recover thank you --kind stopwords --stop-words english+FILE --trace FILE",
        "decode --model default -i FILE --trace FILE",
        "decode --model default thank --boost-file FILE --trace FILE",
        "fit-length FILE -o FILE",
        "lm train FILE -o FILE",
        "lm convert default FILE --keep-words FILE",
    ],
)
def test_no_output_replaces_an_input(cli, tmp_path, command):
    path = tmp_path / "words.txt"
    path.write_text("you thank\n")
    done = cli(*(word.replace("FILE", str(path)) for word in command.split()), status=2)
    assert "is an input" in done.stderr and path.read_text() == "you thank\n"


def test_a_trace_of_recovered_text_is_private(cli, tmp_path):
    cli("recover", "you", "thank", "--trace", tmp_path / "trace.html")
    assert (tmp_path / "trace.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("label", ["Talk [abc].wav", "set [/b].wav", "[link=x]a.wav"])
def test_a_progress_bar_shows_a_name_as_it_is(monkeypatch, label):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    with output.progress(label, 2) as advance:
        advance(1)
    assert label in sys.stderr.getvalue()


def test_text_cannot_reverse_a_terminal():
    assert output.printable("a\u202eb\u2067\x1b שלום") == "a\\u202eb\\u2067\\x1b שלום"
