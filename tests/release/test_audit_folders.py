"""Audit folders that release 0.1.0 wrote: a finished one opens, and an unfinished one resumes."""

import json
import re
import shutil

import pytest
from release import toy
from release.compare import differences

import beamstar

FINISHED = toy.FIXTURES / "audit-finished"
RECORDS = [*map(json.loads, (FINISHED / "documents.jsonl").read_bytes().splitlines())]
SUMMARY = json.loads((FINISHED / "summary.json").read_bytes())


def copy(name, tmp_path, version):
    """The stored folder, as if this version of beamstar had written it."""
    folder = shutil.copytree(toy.FIXTURES / name, tmp_path / "folder")
    run = json.loads((folder / "run.json").read_bytes())
    (folder / "run.json").write_text(json.dumps(run | {"beamstar": version}))
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("version", ["0.1.0", "0.0.9"])
def test_a_finished_folder_opens_whole(version, tmp_path):
    folder = copy("audit-finished", tmp_path, version)
    found = toy.audit(folder, defence_sample=0)
    # Each record has its timing, so none was recovered again.
    assert (folder / "documents.jsonl").read_bytes() == (FINISHED / "documents.jsonl").read_bytes()
    assert differences(RECORDS, list(found.documents())) == []
    assert found.texts() == [record["hypotheses"][0]["text"] for record in RECORDS]
    figures = {key: value for key, value in SUMMARY.items() if not isinstance(value, str)}
    assert differences(figures | {"kind": "counts"}, found.summary) == []
    assert "bird" in found.report.read_text(encoding="utf-8")


@pytest.mark.parametrize("version", ["0.1.0", "0.0.9"])
def test_an_unfinished_folder_resumes_or_says_why_not(version, tmp_path):
    folder = copy("audit-unfinished", tmp_path, version)
    before = contents(folder)
    try:
        found = toy.audit(folder, defence_sample=0)
    except beamstar.BeamstarError as error:
        assert re.search("beamstar|version|release", str(error).replace(str(folder), ""))
        assert contents(folder) == before
    else:
        done = before["documents.jsonl"].rpartition(b"\n")[0]
        assert (folder / "documents.jsonl").read_bytes().startswith(done)
        assert found.texts() == [record["hypotheses"][0]["text"] for record in RECORDS]
        assert found.report.exists()


@pytest.mark.parametrize("name", ["audit-finished", "audit-unfinished"])
def test_another_audits_folder_is_refused_and_left_alone(name, tmp_path):
    folder = copy(name, tmp_path, "0.1.0")
    before = contents(folder)
    with pytest.raises(beamstar.BeamstarError):
        toy.audit(folder, defence_sample=0, sample=2)
    assert contents(folder) == before
