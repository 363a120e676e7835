"""The command line, run in this process, and a use of each command that writes JSON."""

import gc
import io
import json
import logging
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

from release import toy

from beamstar.cli import main

MODEL, TEXT = toy.MODEL, toy.ORIGINALS
DEVELOPMENT = ["--model", MODEL, "-i", TEXT, "--references", TEXT, "--max-length", 4]
PRINTING = {
    "recover": ["recover", "sang", "a", "bird", "--lm", MODEL],
    "evaluate": ["evaluate", TEXT, "--lm", MODEL],
    "decode": ["decode", "the cat", "--model", MODEL],
    "decode, astar": ["decode", "the cat", "--model", MODEL, "--search", "astar"],
    "decode, infeasible": ["decode", "a", "--model", MODEL, "--require", "cat", "--ban", "cat"],
    "diagnose": ["diagnose", *DEVELOPMENT],
    "tune": ["tune", *DEVELOPMENT, "--widths", "1,2", "--alphas", "0"],
    "lm score": ["lm", "score", MODEL, "-i", TEXT],
    "lm info": ["lm", "info", MODEL],
}
AUDITS = {"with originals": ["--originals", TEXT], "without originals": []}


def run(*arguments, status=0):
    """What a command prints. The settings that `main` makes for its process are undone."""
    out, err, logger = io.StringIO(), io.StringIO(), logging.getLogger("beamstar")
    level, threshold, ended = logger.level, gc.get_threshold(), 0
    with (
        patch.object(sys, "argv", ["beamstar", *map(str, arguments)]),
        patch.multiple(logger, handlers=[], propagate=logger.propagate),
        patch("gc.freeze"),
        patch("os._exit", sys.exit),
        warnings.catch_warnings(),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            ended = stop.code or 0
        finally:
            logger.setLevel(level)
            gc.set_threshold(*threshold)
    assert ended == status, err.getvalue()
    return out.getvalue()


def printed(name):
    return [json.loads(line) for line in run(*PRINTING[name], "--json").splitlines()]


def audit_files(name, folder):
    """The JSON files that `audit` writes, by name."""
    run("audit", toy.INDEX, "--lm", MODEL, "--jobs", 1, "-o", folder, *AUDITS[name])
    return {
        "run": json.loads((folder / "run.json").read_bytes()),
        "summary": json.loads((folder / "summary.json").read_bytes()),
        "documents": [*map(json.loads, (folder / "documents.jsonl").read_bytes().splitlines())],
    }
