"""Audit folders that a release wrote: a finished one opens, and an unfinished one resumes."""

import json
import re
import shutil

import pytest
from release import toy
from release.compare import differences

import beamstar


@pytest.fixture(params=["", "ec5b228"], ids=["f236ebe", "ec5b228"])
def release(request):
    return toy.FIXTURES / request.param


def records(release):
    lines = (release / "audit-finished/documents.jsonl").read_bytes().splitlines()
    return [*map(json.loads, lines)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_finished_folder_opens_whole(release, tmp_path):
    folder = shutil.copytree(release / "audit-finished", tmp_path / "folder")
    before = contents(folder)["documents.jsonl"]
    found = toy.audit(folder, defence_sample=0)
    # Each record has its timing, so none was recovered again.
    assert contents(folder)["documents.jsonl"] == before
    assert differences(records(release), list(found.documents())) == []
    assert found.texts() == [record["hypotheses"][0]["text"] for record in records(release)]
    summary = toy.stored(release / "audit-finished/summary")
    figures = {key: value for key, value in summary.items() if not isinstance(value, str)}
    assert differences(figures | {"kind": "counts"}, found.summary) == []
    assert "bird" in found.report.read_text(encoding="utf-8")


def test_an_unfinished_folder_resumes_or_says_why_not(release, tmp_path):
    folder = shutil.copytree(release / "audit-unfinished", tmp_path / "folder")
    before = contents(folder)
    try:
        found = toy.audit(folder, defence_sample=0)
    except beamstar.BeamstarError as error:
        assert re.search("beamstar|version|release", str(error).replace(str(folder), ""))
        assert contents(folder) == before
    else:
        done = before["documents.jsonl"].rpartition(b"\n")[0]
        assert (folder / "documents.jsonl").read_bytes().startswith(done)
        assert found.texts() == [record["hypotheses"][0]["text"] for record in records(release)]
        assert found.report.exists()


@pytest.mark.parametrize("name", ["audit-finished", "audit-unfinished"])
def test_another_audits_folder_is_refused_and_left_alone(release, name, tmp_path):
    folder = shutil.copytree(release / name, tmp_path / "folder")
    before = contents(folder)
    with pytest.raises(beamstar.BeamstarError):
        toy.audit(folder, defence_sample=0, sample=2)
    assert contents(folder) == before
