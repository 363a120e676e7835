import gzip
import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from recovery_reference import STORY

BAG = "friday by report the me send please"
SENTENCE = "please send me the report by friday"
pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "beamstar", "recover"]


def test_the_example(cli):
    assert cli("recover", *BAG.split()).stdout == f"{SENTENCE}\n"


def test_known_text_and_the_written_form(cli):
    known = ["--starts-with", "By Friday,", "--keep", "me the report", "--keep", "send me"]
    done = cli(
        "recover", *known, "--ends-with", "please", "--written", "--effort", "low", stdin=BAG
    )
    assert done.stdout == "By friday send me the report please.\n"
    assert (
        cli("recover", "--chunks", "|", stdin="you|Where|do|live|?").stdout
        == "Where do you live ?\n"
    )


def test_each_line_gives_a_line(cli, tmp_path):
    path = tmp_path / "bags.txt.gz"
    text = f'{BAG}\r\n\r\n{{"you": 1, "thank": 1, "no": 0}}\r\nzxqv\r\n'
    path.write_bytes(gzip.compress(text.encode("utf-16")))
    done = cli("recover", "-i", path)
    assert done.stdout == f"{SENTENCE}\n\nthank you\nzxqv\n"
    assert "line 4: unknown words: zxqv" in done.stderr


def test_json_holds_the_proof_and_n_best(cli):
    result = json.loads(cli("recover", "--json", "--n-best", 3, stdin=BAG).stdout)
    best, second, _ = result["hypotheses"]
    assert result["optimal"] and result["bound"] == best["score"] >= second["score"]
    scored = json.loads(cli("lm", "score", "default", "--json", stdin=best["text"]).stdout)
    assert best["log_prob"] == pytest.approx(scored["log_prob"])


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["--lm", "missing.lm", "a"], "", "missing.lm"),
        (["--beam-width", 0, "a"], "", "beam width"),
        (["--jobs", 0, "a"], "", "jobs"),
        (["--trace", "no/such/page.html", "--lm", "missing.lm", "a"], "", "page.html"),
        (["a", "--beem"], "", "no such option: --beem"),
        ([], b"\x89PNG\r\n\x00\x00", "line 1"),
        ([], '{"a": 1', "line 1: this starts as a JSON object"),
    ],
)
def test_bad_input_gives_one_message(cli, arguments, stdin, message):
    done = cli("recover", *arguments, stdin=stdin, status=2)
    assert message in done.stderr and done.stderr.count("\n") == 1


def test_a_bad_line_keeps_the_lines_before_it(cli):
    done = cli("recover", stdin=f'{BAG}\n{{"a": -2}}\n{BAG}\n', status=2)
    assert done.stdout == f"{SENTENCE}\n" and "line 2: the count of 'a'" in done.stderr


@pytest.mark.parametrize("search", ["beam", "astar"])
def test_ctrl_c_ends_a_kernel_and_keeps_what_was_printed(search):
    endless = ["--search", search, "--beam-width", "200000", "--max-states", "200000000"]
    with subprocess.Popen(
        [*COMMAND, *endless],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(f"{BAG}\n{' '.join([STORY] * 25)}\n".encode())
        process.stdin.flush()
        assert process.stdout.readline().decode() == f"{SENTENCE}\n"  # while the input is open
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert process.stdout.read() == b"" and b"Traceback" not in process.stderr.read()


def test_a_terminal_shows_inserted_words_and_obeys_no_escape():
    ours, theirs = pty.openpty()
    arguments = ["--kind", "stopwords", "--length", "6", "united", "states", "\x1bc"]
    subprocess.run([*COMMAND, *arguments], stdout=theirs, env=os.environ | {"NO_COLOR": ""})
    shown = os.read(ours, 1000).decode()
    assert "\x1b[2m[" in shown and "\\x1b" in shown and "¦" in shown


def test_evaluate(cli, tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(f"{SENTENCE}\n\nmuch very you thank\nHow are you?\nthank you very much\n")
    found = json.loads(cli("evaluate", path, "--json").stdout)
    assert (found["documents"], found["exact"], found["proved"]) == (4, 0.75, 1.0)
    assert 50 < found["bleu"] < 100
    assert (found["pairs"], found["outscored"]) == (12 / 15, 0)
    greedy = json.loads(cli("evaluate", path, "--json", "--search", "greedy").stdout)
    assert greedy["outscored"] > 0
    joined = cli("evaluate", path, "--sentences", 2, "--kind", "indicator", "--true-length")
    assert (
        "documents  2" in joined.stdout and "does not show that an index is safe" in joined.stderr
    )


def test_fit_length(cli, tmp_path):
    target = tmp_path / "length.json"
    cli("fit-length", "-", "-o", target, stdin="of the red\nin the blue of the sky\n")
    done = cli("recover", "--kind", "stopwords", "--estimator", target, "house")
    assert len(done.stdout.split()) == 3
