"""What users store, and what each stored thing must still say when a later release opens it.

To add a release, install it, and run from the folder `tests`: `python -m release.stored COMMIT`.
"""

import dataclasses
import json
import pickle
import sys

import numpy as np
from release import calls, toy
from release.compare import plain

import beamstar

LABELS = ["", " ", *"acdeghot"]
PICKLED = {
    "result": lambda: beamstar.beam_search(toy.scorer(), [None], n_best=2, max_length=6)[0],
    "infeasible": lambda: beamstar.beam_search(
        beamstar.constrain(toy.scorer(), require=["cat"], ban=["cat"]), [None], max_length=3
    )[0],
    "recovery": lambda: beamstar.recover("yak sang a bird", toy.ngram(), n_best=2),
}


def decoded(decoder):
    """A CTC decoder's beams for "the cat", where the audio alone slightly favours "the cot"."""
    logits = np.full((7, len(LABELS)), -6.0)
    logits[range(7), [LABELS.index(letter) for letter in "the cot"]] = 0.0
    logits[5, LABELS.index("a")] = -0.5
    return [[beam[0], *beam[2:]] for beam in decoder.decode_beams(logits, beam_width=2)]


def write(folder):
    folder.mkdir()
    model = beamstar.NgramModel.train(toy.LINES, 2, "kneser-ney")
    model.save(folder / "model.ngram.gz")
    (folder / "model.pickle").write_bytes(pickle.dumps(model, 4))
    beamstar.LengthEstimator.fit(toy.LINES, toy.ngram(), [["the", "on"]]).save(
        folder / "length.json"
    )
    decoder = beamstar.ctc.build_ctcdecoder(LABELS, model, alpha=0.8, beta=0.25)
    (folder / "decoder").mkdir()
    decoder.save_to_dir(folder / "decoder")
    contents = {"model": calls.describe(model), "decoder": decoded(decoder)}
    for name, make in PICKLED.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(result := make(), 4))
        contents[name] = dataclasses.asdict(result)
    (folder / "contents.json").write_text(json.dumps(plain(contents)) + "\n")
    for name in ("audit-finished", "audit-unfinished"):
        audit = toy.audit(folder / name, defence_sample=0).folder
        (audit / ".lock").unlink(missing_ok=True)
    # As a kill leaves it: two records, and the start of a third.
    (audit / "summary.json").unlink()
    (audit / "report.html").unlink()
    lines = (audit / "documents.jsonl").read_bytes().splitlines(keepends=True)
    (audit / "documents.jsonl").write_bytes(b"".join(lines[:2]) + lines[2][:40])


if __name__ == "__main__":
    write(toy.FIXTURES / sys.argv[1])
