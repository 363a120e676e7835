"""`build_ctcdecoder` and its classes, beside pyctcdecode 0.5.0, which `scripts/test` installs."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import BeamstarError, NgramModel, ctc

BINARIES = Path(__file__).parents[1] / "ngram" / "fixtures" / "kenlm"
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
    (CHARACTERS, {"unigrams": ["zz"]}, {}),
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


@pytest.fixture(scope="module")
def peer():
    pytest.importorskip("kenlm")
    return pytest.importorskip("pyctcdecode")


@pytest.fixture(scope="module")
def arpa(tmp_path_factory):
    trained(path := tmp_path_factory.mktemp("model") / "lm.arpa")
    return path


def assert_same_beams(ours, theirs, frames, **call):
    frames = frames[:, : len(ours._alphabet.labels)]
    found, expected = (each.decode_beams(frames, **call) for each in (ours, theirs))
    assert len(found) == len(expected)
    for (text, _, words, *scores), beam in zip(found[:2], expected, strict=False):
        assert (text, words) == (beam[0], beam[2]) and scores == pytest.approx(beam[3:], abs=1e-3)


@given(
    st.sampled_from(CASES),
    st.sampled_from([None, "probing", "odd-probing", "odd-trie", "quantised-compressed"]),
    st.integers(0, 999),
)
def test_texts_frames_and_scores_are_pyctcdecodes(peer, arpa, case, binary, seed):
    labels, settings, call = case
    path = None if settings is None else str(BINARIES / f"{binary}.bin" if binary else arpa)
    ours, theirs = (each.build_ctcdecoder(labels, path, **settings or {}) for each in (ctc, peer))
    assert_same_beams(ours, theirs, frames_of(seed), **call)


@pytest.mark.parametrize(
    "labels",
    [
        ["[PAD]", "<pad>", "|", "a", "<unk>", "<s>"],
        ["_", " ", "|", "a"],
        ["▁", "▁⁇▁", "##a", "b", "####", "<s>"],
        ["▁", "a", "[UNK]"],
    ],
)
def test_an_alphabet_is_pyctcdecodes(peer, labels):
    dumped = peer.Alphabet.build_alphabet(labels).dumps()
    assert ctc.Alphabet.build_alphabet(labels).dumps() == dumped
    assert ctc.Alphabet.loads(dumped).dumps() == dumped


@pytest.mark.slow
@pytest.mark.parametrize("unigrams", [None, [], ["a", "cab", "zz"]])
def test_a_language_model_is_pyctcdecodes(peer, arpa, unigrams):
    import kenlm

    def models_of(package):
        first = package.LanguageModel(kenlm.Model(str(arpa)), unigrams, alpha=0.9)
        first.beta = 0.5
        return first, package.LanguageModel(kenlm.Model(str(BINARIES / "trie.bin")), ["ab", "b"])

    def terms_of(model):
        state = model.get_start_state()
        for word in ("a", "b", "zz", "cab", "abcabcabc"):
            yield model.score(state, word, is_last_word=True)[0]
            score, state = model.score(state, word)
            yield from (score, model.score_partial_token(word), model.score_partial_token(word[0]))

    ours, theirs = models_of(ctc), models_of(peer)
    assert ours[0].serializable_attrs == theirs[0].serializable_attrs
    several = ctc.MultiLanguageModel(ours), peer.language_model.MultiLanguageModel(theirs)
    for models in [(ours[0], theirs[0]), several]:
        assert list(terms_of(models[0])) == pytest.approx(list(terms_of(models[1])), abs=1e-4)
        decoders = [
            package.BeamSearchDecoderCTC(package.Alphabet.build_alphabet(CHARACTERS), model)
            for package, model in zip((ctc, peer), models, strict=True)
        ]
        assert_same_beams(*decoders, frames_of(3), prune_history=True)


@pytest.fixture(scope="module")
def decoder():
    return ctc.build_ctcdecoder(SUBWORDS, trained(), alpha=0.7)


def test_batches_and_pickles_give_what_single_calls_do(decoder):
    batch = np.array([frames_of(seed) for seed in range(5)])
    texts = [decoder.decode(frames, **HOTWORDS) for frames in batch]
    assert pickle.loads(pickle.dumps(decoder)).decode_batch(None, batch, **HOTWORDS) == texts
    beams = [[(b[0], *b[2:]) for b in decoder.decode_beams(frames)] for frames in batch]
    assert decoder.decode_beams_batch(None, batch) == beams


@pytest.mark.parametrize(("labels", "settings", "call"), [CASES[n] for n in (0, 6, 7, 8, 10, 11)])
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


@pytest.mark.parametrize("binary", [None, "probing.bin"])
def test_each_program_opens_the_folder_of_the_other(peer, arpa, binary, tmp_path):
    path = str(BINARIES / binary if binary else arpa)
    for writer, reader in [(ctc, peer), (peer, ctc)]:
        (folder := tmp_path / writer.__name__).mkdir()
        (saved := writer.build_ctcdecoder(SUBWORDS, path, alpha=0.7)).save_to_dir(str(folder))
        opened = reader.BeamSearchDecoderCTC.load_from_dir(str(folder))
        assert_same_beams(saved, opened, frames_of(1))


@pytest.mark.slow
def test_the_processor_is_that_of_transformers(peer, tmp_path):
    transformers = pytest.importorskip("transformers")
    (tmp_path / "vocab.json").write_text(json.dumps({c: id for id, c in enumerate(CHARACTERS)}))
    specials = dict.fromkeys(["bos_token", "eos_token", "unk_token"])
    made = ctc.Wav2Vec2ProcessorWithLM(
        transformers.Wav2Vec2FeatureExtractor(),
        transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json", **specials),
        ctc.build_ctcdecoder(CHARACTERS, BINARIES / "trie.bin", ["a", "cab"]),
    )
    made.save_pretrained(tmp_path / "saved")
    ours = ctc.Wav2Vec2ProcessorWithLM.from_pretrained(tmp_path / "saved", alpha=0.8)
    assert ours.language_model.alpha == 0.8
    assert ours(np.ones(400), sampling_rate=16_000, return_tensors="np").input_values.size == 400
    batch = np.array([frames_of(seed)[:, :6] for seed in range(2)])
    batch[1, 20:] = -100
    theirs = peer.BeamSearchDecoderCTC.load_from_dir(str(tmp_path / "saved"))
    theirs.reset_params(alpha=0.8, beta=0.1)
    beams = theirs.decode_beams(batch[1, :20], **HOTWORDS)
    assert ours.batch_decode(batch, beta=0.1, **HOTWORDS).text[1] == beams[0][0]
    found = ours.decode(batch[1], n_best=2, output_word_offsets=True, **HOTWORDS)
    assert found["text"] == [beam[0] for beam in beams[:2]]
    assert found.lm_score == pytest.approx([beam[-1] for beam in beams[:2]], abs=1e-3)
    word, (start, stop) = beams[0][2][0]
    assert found.word_offsets[0][0] == {"word": word, "start_offset": start, "end_offset": stop}


def test_a_damaged_folder_is_refused_with_the_cause(decoder, tmp_path):
    decoder.save_to_dir(tmp_path)
    with pytest.raises(BeamstarError, match="exists already"):
        decoder.save_to_dir(tmp_path)
    folder = tmp_path / "language_model"
    (folder / "model.arpa").unlink()
    with pytest.raises(BeamstarError, match="holds no language model"):
        decoder.load_from_dir(tmp_path)
    (folder / "5gram.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0")
    with pytest.raises(BeamstarError, match=r"5gram\.bin: the KenLM binary is damaged"):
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
