import os
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full"),
]


def run(arguments, **streams):
    command = [sys.executable, "-m", "beamstar", *arguments.split()]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **streams)


@pytest.mark.parametrize("arguments", ["recover thank you", "lm info default", "--help"])
def test_a_full_disk_is_one_message(arguments):
    with open("/dev/full", "w") as full:
        done = run(arguments, stdout=full)
    *notes, message = done.stderr.splitlines()
    assert done.returncode == 2
    assert message.startswith("error: ") and message.endswith("No space left on device")
    assert all("once" in note for note in notes)


def test_closed_output_is_refused_before_the_work():
    done = run("recover thank you", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (
        2,
        "error: cannot write to standard output: it is closed\n",
    )


def test_a_reader_that_leaves_ends_the_run_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = run("--version", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_notes_stay_out_of_the_results_when_standard_error_is_closed():
    done = run("recover zzyzxq", stdout=subprocess.PIPE, preexec_fn=lambda: os.close(2))
    assert (done.returncode, done.stdout) == (0, "zzyzxq\n")


def test_closed_input_is_one_message():
    done = run("lm score default", preexec_fn=lambda: os.close(0))
    assert done.returncode == 2
    assert done.stderr.endswith("error: standard input: Bad file descriptor\n")
