"""The manual's examples run, and print what the manual says. See docs/architecture.md."""

import contextlib
import doctest
import io
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
from manual_pages import ARCHITECTURE, PAGES, blocks, name_of

from beamstar.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")


def needs_torch(block):
    return bool(re.search(r"hf:|import (torch|transformers)|from (torch|transformers)", block.code))


def runs():
    """A quick run of each page, and a slow one if it has neural examples or shell sessions."""
    for page in PAGES:
        if page == ARCHITECTURE:
            continue  # Its examples change the source: see test_recipes.py.
        examples = blocks(page, "python", "console")
        quick = []
        for block in examples:
            if needs_torch(block):
                break  # Later blocks may use what this one defines.
            if block.language == "python":
                quick.append(block)
        if quick:
            yield pytest.param(page, quick, id=name_of(page))
        if quick != examples:
            yield pytest.param(page, examples, id=f"{name_of(page)}-all", marks=pytest.mark.slow)


@pytest.mark.parametrize(("page", "examples"), list(runs()))
def test_examples_run(page, examples, tmp_path, monkeypatch):
    if any(map(needs_torch, examples)):
        pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in examples:
        where = f"{name_of(page)}, line {block.line}"
        if block.language == "python":
            code = compile("\n" * block.line + block.code, str(page), "exec")
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, namespace)
            if block.output is not None:
                check_output(block.output, printed.getvalue(), where)
        else:
            for command, expected in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block.code):
                check_output(expected, run_in_shell(command), where)


def check_output(expected, printed, where):
    matches = doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS)
    assert matches, f"{where} shows:\n{expected}\nbut the example prints:\n{printed}"


def run_in_shell(command):
    if not shutil.which("sh"):
        pytest.skip("no POSIX shell")
    if command.startswith("espeak-ng") and not shutil.which("espeak-ng"):
        pytest.skip("no espeak-ng on the PATH")
    script = f'beamstar() {{ {shlex.quote(sys.executable)} -m beamstar "$@"; }}\n{command}'
    done = subprocess.run(["sh", "-c", script], capture_output=True, encoding="utf-8", input="")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=name_of)
def test_the_commands_and_flags_of_shell_examples_exist(page):
    script = "".join(block.code for block in blocks(page, "sh")).replace("\\\n", " ")
    root = typer.main.get_command(app)
    for line in re.findall(r"(?m)(?:^|&& |\| )beamstar (.*)", script):
        command, words = root, shlex.split(line)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        used = {word for word in words if re.fullmatch(r"--?[a-z][\w-]*", word)}
        assert used - known - {"--help"} == set(), line
