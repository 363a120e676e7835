"""`build_ctcdecoder` against what pyctcdecode 0.5.0 gave.

pyctcdecode pins NumPy 1, so its answers are stored. To store them again, install it with
`--no-deps`, beside pygtrie and kenlm, and run this file as a script.
"""

import json
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

from beamstar import BeamstarError, NgramModel, ctc

STORED = Path(__file__).with_name("pyctcdecode.json")
CHARACTERS = ["<pad>", "|", "a", "b", "c", "'"]
SUBWORDS = ["▁a", "▁b", "▁ca", "a", "b", "c"]
LINES = ["a b cab", "cab a ab", "b ab b", "a a b cab", "ba c'a", "abcabcab b"]
HOTWORDS = {"hotwords": ["cc", "a bac"], "hotword_weight": 3.0}
CASES = [  # The labels, the decoder's settings or None for no model, and the call's.
    (CHARACTERS, None, {}),
    (CHARACTERS, None, HOTWORDS | {"prune_history": True}),
    (CHARACTERS, {}, {}),
    (CHARACTERS, {}, HOTWORDS),
    (CHARACTERS, {}, {"hotwords": ["a", "cab"], "hotword_weight": -2.0}),
    (CHARACTERS, {"alpha": 0.9, "beta": -0.5}, {"beam_width": 7, "prune_history": True}),
    (CHARACTERS, {"unk_score_offset": -2.0, "lm_score_boundary": False}, {"token_min_logp": -3}),
    (CHARACTERS, {"unigrams": ["a", "cab", "zz"]}, {"beam_prune_logp": -4}),
    (SUBWORDS, None, {}),
    (SUBWORDS, {}, HOTWORDS),
    (["[PAD]", "a", "b", "ca", "##a", "##b", "##c"], {}, {}),
]


def frames_of(seed):
    waves = np.sin(np.arange(25 * 7) ** 2 * (1 + seed) * 0.37)  # The same in any NumPy.
    return 5 * waves.reshape(25, 7)


def trained(output=None):
    with warnings.catch_warnings(action="ignore"):  # So little text gives no discounts.
        return NgramModel.train(LINES, 3, "kneser-ney", "whitespace", output=output)


def answers(build, folder):
    trained(folder / "lm.arpa")
    for labels, settings, call in CASES:
        decoder = build(
            labels, None if settings is None else str(folder / "lm.arpa"), **settings or {}
        )
        for seed in range(3):
            frames = frames_of(seed)[:, : 6 if labels is CHARACTERS else 7]
            beams = decoder.decode_beams(frames, **call)
            yield [len(beams), [[text, *rest] for text, _, *rest in beams[:2]]]


def test_texts_frames_and_scores_are_pyctcdecodes(tmp_path):
    ours = json.loads(json.dumps(list(answers(ctc.build_ctcdecoder, tmp_path))))
    for (count, beams), (expected_count, expected) in zip(
        ours, json.loads(STORED.read_text()), strict=True
    ):
        assert count == expected_count
        for beam, theirs in zip(beams, expected, strict=True):
            assert beam[:2] == theirs[:2] and beam[2:] == pytest.approx(theirs[2:], abs=1e-4)


@pytest.fixture(scope="module")
def decoder():
    return ctc.build_ctcdecoder(SUBWORDS, trained(), alpha=0.7)


def test_batches_and_pickles_give_what_single_calls_do(decoder):
    batch = np.array([frames_of(seed) for seed in range(5)])
    texts = [decoder.decode(frames, **HOTWORDS) for frames in batch]
    assert pickle.loads(pickle.dumps(decoder)).decode_batch(None, batch, **HOTWORDS) == texts
    beams = [[(b[0], *b[2:]) for b in decoder.decode_beams(frames)] for frames in batch]
    assert decoder.decode_beams_batch(None, batch) == beams


@pytest.mark.parametrize(("labels", "settings", "call"), [CASES[n] for n in (0, 6, 7, 9, 10)])
def test_a_saved_folder_gives_the_same_beams(labels, settings, call, tmp_path):
    lm = None if settings is None else trained()
    decoder = ctc.build_ctcdecoder(labels, lm, **settings or {})
    decoder.save_to_dir(tmp_path / "new")
    frames = frames_of(0)[:, : 6 if labels is CHARACTERS else 7]
    loaded = ctc.BeamSearchDecoderCTC.load_from_dir(tmp_path / "new")
    (text, _, words, *scores), (again, _, same_words, *same_scores) = (
        each.decode_beams(frames, **call)[0] for each in (decoder, loaded)
    )
    assert (again, same_words) == (text, words) and same_scores == pytest.approx(scores, abs=1e-4)


@pytest.mark.slow
def test_each_program_opens_the_folder_of_the_other(decoder, tmp_path):
    pytest.importorskip("kenlm")
    theirs, frames = pytest.importorskip("pyctcdecode").BeamSearchDecoderCTC, frames_of(1)
    decoder.save_to_dir(tmp_path / "ours")
    (tmp_path / "theirs").mkdir()
    (opened := theirs.load_from_dir(str(tmp_path / "ours"))).save_to_dir(str(tmp_path / "theirs"))
    back = ctc.BeamSearchDecoderCTC.load_from_dir(tmp_path / "theirs")
    scores = [each.decode_beams(frames)[0][-1] for each in (decoder, opened, back)]
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-4)


def test_a_damaged_folder_is_refused_with_the_cause(decoder, tmp_path):
    decoder.save_to_dir(tmp_path)
    with pytest.raises(BeamstarError, match="exists already"):
        decoder.save_to_dir(tmp_path)
    folder = tmp_path / "language_model"
    (folder / "model.arpa").unlink()
    with pytest.raises(BeamstarError, match="holds no language model"):
        decoder.load_from_dir(tmp_path)
    (folder / "5gram.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0")
    with pytest.raises(BeamstarError, match=r"KenLM.*ARPA"):
        decoder.load_from_dir(tmp_path)
    (folder / "attrs.json").write_text("[]")
    with pytest.raises(BeamstarError, match="expected a JSON object with alpha"):
        decoder.load_from_dir(tmp_path)


def test_a_state_carries_the_history_into_the_next_call():
    model = NgramModel.train(LINES, 3)
    decoder = ctc.build_ctcdecoder(SUBWORDS, model, beta=0.0, lm_score_boundary=False)
    state = decoder.decode_beams(np.eye(7)[[0]])[0][1]
    *_, acoustic, score = decoder.decode_beams(np.eye(7)[[1]], lm_start_state=state)[0]
    assert score - acoustic == pytest.approx(0.5 * np.log(2 / 4))  # Half of the a's precede a b.
    decoder.reset_params(alpha=1.0)
    *_, acoustic, score = decoder.decode_beams(np.eye(7)[[1]], lm_start_state=state)[0]
    assert score - acoustic == pytest.approx(np.log(2 / 4))
    with pytest.raises(BeamstarError, match="lm_start_state"):
        decoder.decode(np.eye(7), lm_start_state=(0, 10**9, 0))


if __name__ == "__main__":
    import pyctcdecode

    stored = answers(pyctcdecode.build_ctcdecoder, Path(tempfile.mkdtemp()))
    STORED.write_text("[\n" + ",\n".join(map(json.dumps, stored)) + "\n]\n")
