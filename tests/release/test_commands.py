"""The commands of the last release keep their flags, their JSON fields and their output."""

import re

import pytest
from release import commands, toy
from release.commands import run
from release.compare import fields

import beamstar

FLAGS, FIELDS = toy.stored("flags"), toy.stored("fields")


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_takes_its_flags(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    page = re.sub("\x1b.*?m", "", run(*command.removeprefix("beamstar").split(), "--help"))
    assert set(FLAGS[command]) - set(re.findall(r"-[\w-]+", page)) == set()


@pytest.mark.parametrize("name", commands.PRINTING)
def test_json_output_keeps_its_fields(name):
    assert set(FIELDS[name]) - fields(commands.printed(name)) == set()


@pytest.mark.parametrize("name", commands.AUDITS)
def test_an_audits_files_keep_their_fields(name, tmp_path):
    assert set(FIELDS[name]) - fields(commands.audit_files(name, tmp_path)) == set()
    assert (tmp_path / "report.html").exists()


def test_plain_output():
    assert run("--version") == f"beamstar {beamstar.__version__}\n"
    assert run(*commands.PRINTING["recover"]) == "a bird sang\n"
    assert run("decode", "a bird", "--model", toy.MODEL, "--stop", "safe") == "sang\n"


def test_bad_input_ends_with_status_2(tmp_path):
    assert run("lm", "info", tmp_path / "absent.ngram", status=2) == ""


def test_the_commands_that_write_files(tmp_path):
    model, arpa, length = (tmp_path / name for name in ("m.ngram", "m.arpa", "length.json"))
    run("lm", "train", toy.ORIGINALS, "-o", model, "--order", 2, "--smoothing", "kneser-ney")
    run("lm", "convert", model, arpa)
    run("fit-length", toy.ORIGINALS, "--lm", model, "-o", length)
    trained = beamstar.NgramModel.load(model)
    assert beamstar.load_model(arpa).score("a cat") == pytest.approx(trained.score("a cat"), 1e-5)
    assert beamstar.LengthEstimator.load(length).corpus_size == trained.total_count
