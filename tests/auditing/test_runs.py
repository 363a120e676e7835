"""Skipping, sampling, resuming, and clusters."""

import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from audit_corpus import BAGS, TEXTS, vectorize
from filelock import FileLock

import beamstar
from beamstar import BeamstarError, NgramModel
from beamstar.auditing.runners import processes

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
COMMAND = [sys.executable, "-m", "beamstar", "audit"]


def without_timings(folder):
    lines = (folder / "documents.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": 0} for line in lines]


def lines_in(folder):
    path = folder / "documents.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def workers_of(process):
    """loky also starts processes that track its semaphores."""
    found = set()
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            found.update([child] * ("LokyProcess" in " ".join(child.cmdline())))
    return found


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.005)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """An index that takes a few seconds, and its records."""
    folder, chance, words = (
        tmp_path_factory.mktemp("many"),
        random.Random(0),
        " ".join(TEXTS).split(),
    )
    with open(folder / "index", "w") as index:
        for _ in range(600):
            bag = dict.fromkeys(sorted(chance.sample(words, 5)), 1) | {"the": 2}
            print(json.dumps(bag), file=index)
    beamstar.audit(folder / "index", output=folder / "whole", jobs=1)
    return folder / "index", without_timings(folder / "whole")


@pytest.mark.slow
def test_a_bad_or_oversized_document_is_skipped(cli, tmp_path):
    bags = [BAGS[0], {"the": 5001}, {"the": -1}, {"the": 1.5}, "[", BAGS[1], BAGS[3], BAGS[4]]
    lines = (bag if bag == "[" else json.dumps(bag) for bag in bags)
    (tmp_path / "index").write_text("\n".join(lines))
    done = cli("audit", tmp_path / "index", "-o", tmp_path / "out")
    assert "its kind is counts" in done.stderr and "skipped document 1" in done.stderr
    assert (
        "Skipped 4 documents" in done.stdout
        and "does not show that an index is safe" in done.stdout
    )
    records = without_timings(tmp_path / "out")
    assert [record["id"] for record in records] == list(range(8))
    assert [record["stop_reason"] == "skipped" for record in records] == [0, 1, 1, 1, 1, 0, 0, 0]
    assert "limit is 5,000" in records[1]["reason"] and "is -1" in records[2]["reason"]
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["skipped"] == 4


@pytest.mark.slow
def test_a_sample_is_random_and_repeatable(many):
    index, whole = many
    first, again, other = (
        [
            record | {"seconds": 0}
            for record in beamstar.audit(index, sample=5, seed=seed).documents()
        ]
        for seed in (0, 0, 1)
    )
    assert first == again != other and len(first) == 5
    assert first == [whole[record["id"]] for record in first]


@pytest.mark.slow
def test_a_killed_audit_resumes(many, cli, tmp_path):
    index, whole = many
    for enough in (1, 200):
        with subprocess.Popen([*COMMAND, index, "-o", tmp_path], stderr=subprocess.DEVNULL) as run:
            wait_for(lambda enough=enough: lines_in(tmp_path) >= enough, run)
            run.kill()
    kept = (tmp_path / "documents.jsonl").read_bytes().splitlines()[:200]
    assert lines_in(tmp_path) < len(whole)
    assert "resuming" in cli("audit", index, "-o", tmp_path, "--jobs", 3).stderr
    assert without_timings(tmp_path) == whole
    assert (tmp_path / "documents.jsonl").read_bytes().splitlines()[:200] == kept


@pytest.mark.slow
def test_worker_processes_give_the_same_documents(many, monkeypatch):
    index, whole = many
    monkeypatch.setattr(processes, "_FEWEST_DOCUMENTS", 100)
    most = set()

    @contextmanager
    def progress(*_):
        yield lambda _: len(most) == 2 or most.update(workers_of(psutil.Process()))

    found = beamstar.audit(index, jobs=2, progress=progress)
    assert without_timings(found.folder) == whole
    assert len(most) == 2 and not any(worker.is_running() for worker in most)


@pytest.mark.slow
def test_an_audit_resumes_after_it_or_a_worker_is_killed(many, tmp_path):
    (index := tmp_path / "index").write_text(many[0].read_text() * 4)
    command, folder = [*COMMAND, index, "-o", tmp_path / "out", "--jobs", "2"], tmp_path / "out"
    with psutil.Popen(command, stderr=subprocess.PIPE) as run:
        wait_for(lambda: lines_in(folder) > 100, run)
        assert len(workers_of(run)) == 2
        run.kill()
        assert b"Traceback" not in run.stderr.read()  # It ends when the workers do.
    with psutil.Popen(command, stderr=subprocess.PIPE) as run:
        done = lines_in(folder)
        wait_for(lambda: lines_in(folder) > done + 100, run)
        (workers := list(workers_of(run)))[0].kill()
        assert b"a worker process ended" in run.stderr.read()
        assert run.wait() == 2 and not any(worker.is_running() for worker in workers)
    subprocess.run(command, capture_output=True, check=True)
    assert without_timings(folder) == [r | {"id": n} for n, r in enumerate(many[1] * 4)]


def test_an_audit_resumes_from_any_byte(tmp_path):
    arguments = {"matrix": vectorize()[0], "vectorizer": vectorize()[1], "output": tmp_path}
    beamstar.audit(**arguments)
    path, whole = tmp_path / "documents.jsonl", without_timings(tmp_path)
    data = path.read_bytes()
    line = data.index(b"\n")
    for damaged in (
        b"",
        data[:9],
        data[:line],
        data[: line + 1],
        data[:-1],
        data,
        data + data,
        data[:900] + bytes(99) + data[999:],
    ):
        path.write_bytes(damaged)
        beamstar.audit(**arguments)
        assert without_timings(tmp_path) == whole


def test_another_runs_folder_is_left_alone(tmp_path):
    beamstar.audit(*vectorize(), output=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for texts, settings, differing in [
        (TEXTS[1:], {}, "index"),
        (TEXTS, {"originals": TEXTS}, "originals"),
        (TEXTS, {"lm": NgramModel.train(TEXTS)}, "model"),
        (TEXTS, {"sample": 3}, "sample"),
        (TEXTS, {"watch": ["bank"]}, "watch"),
        (TEXTS, {"kind": "indicator", "beam_width": 4}, "index, kind, beam_width"),
    ]:
        with pytest.raises(BeamstarError, match=f"a different audit .they differ in: {differing}"):
            beamstar.audit(*vectorize(texts), output=tmp_path, **settings)
    with (
        FileLock(tmp_path / ".lock"),
        pytest.raises(BeamstarError, match="another audit is writing"),
    ):
        beamstar.audit(*vectorize(), output=tmp_path)
    (tmp_path / "run.json").unlink()
    with pytest.raises(BeamstarError, match="not of this audit"):
        beamstar.audit(*vectorize(), output=tmp_path)
    assert all(path.read_bytes() == before.get(path, b"") for path in tmp_path.iterdir())


def test_without_a_folder_no_text_is_left_behind():
    found = beamstar.audit(*vectorize())
    folder = found.folder
    assert found.report.is_file()
    del found
    assert not folder.exists()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_documents(many, tmp_path):
    distributed = pytest.importorskip("distributed")
    index, whole = many
    dask, local = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(
                subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        start(*dask, "scheduler", "--port", "0", *local)
        workers = [
            start(*dask, "worker", "--nthreads", "1", "--no-nanny", *local) for _ in range(2)
        ]
        client = distributed.Client(scheduler_file=str(tmp_path / "scheduler.json"), timeout=120)
        stack.enter_context(client).wait_for_workers(2)
        run = start(*COMMAND, index, "-o", tmp_path / "out", "--cluster", client.scheduler.address)
        wait_for(lambda: lines_in(tmp_path / "out"), run)
        held = client.run(lambda dask_worker: [name[:8] for name in dask_worker.plugins])
        assert [names.count("beamstar") for names in held.values()] == [1, 1]
        workers[0].kill()
        assert lines_in(tmp_path / "out") < len(whole)
        assert run.wait() == 0
    assert without_timings(tmp_path / "out") == whole


def test_a_folder_outlasts_its_release(tmp_path, monkeypatch):
    first = beamstar.audit(*vectorize(), output=tmp_path, beam_width=8)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(beamstar, "__version__", "99.0")
    with pytest.warns(beamstar.BeamstarWarning, match="finished by another release"):
        assert beamstar.audit(*vectorize(), output=tmp_path, beam_width=8) == first
    with pytest.raises(BeamstarError, match="differ in: beam_width"):
        beamstar.audit(*vectorize(), output=tmp_path)
    assert beamstar.Audit.open(tmp_path) == first
    assert all(path.read_bytes() == content for path, content in before.items())
    (tmp_path / "summary.json").unlink()
    with pytest.raises(BeamstarError, match="unfinished audit by another release"):
        beamstar.audit(*vectorize(), output=tmp_path, beam_width=8)
    with pytest.raises(BeamstarError, match="no finished audit"):
        beamstar.Audit.open(tmp_path)


def test_the_neural_model_gets_the_most_exposed_documents_within_its_budget(tmp_path):
    texts = [*TEXTS[:2], "call priya nair on 5550142", *TEXTS[3:6]]
    models = [NgramModel.train(lines, order=2) for lines in (texts, texts[1:])]
    settings = {"output": tmp_path, "neural_budget": 12, "defence_sample": 0}
    found = beamstar.audit(*vectorize(texts), texts, neural=models[0], **settings)
    chosen = [record for record in found.documents() if record.get("neural")]
    assert texts[2] in [record["original"] for record in chosen] and found.texts()[2] == texts[2]
    assert sum(len(record["original"].split()) for record in chosen) <= 12
    assert found.summary["neural_documents"] == len(chosen) == 2
    before = (tmp_path / "documents.jsonl").read_bytes()
    (tmp_path / "documents.jsonl").unlink()
    beamstar.audit(*vectorize(texts), texts, neural=models[0], **settings)
    assert (tmp_path / "documents.jsonl").read_bytes() == before
    with pytest.raises(BeamstarError, match="differ in: neural_model"):
        beamstar.audit(*vectorize(texts), texts, neural=models[1], **settings)


def test_the_neural_model_keeps_the_pairs_that_survived():
    texts = ["report the send please now", "report the now", "please send"]
    neural = NgramModel.train(["please send the report now"], order=2)
    found = beamstar.audit(*vectorize(texts, ngram_range=(1, 2), min_df=2), neural=neural)
    assert next(found.documents())["neural"] and "report the" in found.texts()[0]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_files_with_recovered_text_are_private_in_a_folder_that_anyone_can_read(tmp_path):
    tmp_path.chmod(0o755)
    beamstar.audit(*vectorize(), TEXTS, output=tmp_path, defence_sample=0)
    modes = {path.stat().st_mode & 0o777 for path in tmp_path.iterdir() if path.stat().st_size}
    assert modes == {0o600}


def test_no_output_replaces_an_input(tmp_path):
    found = beamstar.audit(*vectorize(), TEXTS, output=tmp_path, defence_sample=0)
    found.report.write_text(listed := "\n".join(TEXTS) + "\n", "utf-8")
    with pytest.raises(BeamstarError, match="html is an input"):
        beamstar.audit(*vectorize(), found.report, output=tmp_path, defence_sample=0)
    assert found.report.read_text("utf-8") == listed
