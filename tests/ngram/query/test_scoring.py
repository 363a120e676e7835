import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ngram_reference import C1, zipf_lines

import beamstar
from beamstar import BeamstarError, NgramModel

LINES = zipf_lines(2000)
ODD = ["averyveryverylongword", "averyveryverylongworm", "it's", "é", "12345678", "a\0"]
MODELS = [
    NgramModel.train([*LINES[:400], " ".join(ODD)], 4, "kneser-ney", "whitespace"),
    NgramModel.train([*LINES, " ".join(ODD), "W1, w2."], 3, tokenizer="words"),
    NgramModel.train([*LINES, " ".join(ODD)], 1, tokenizer="words"),
    NgramModel.train([*LINES, "W1"], 5, tokenizer="whitespace"),
]
pieces = st.sampled_from(
    [
        *ODD,
        "w1",
        "w2",
        "W1",
        "w2,",
        "IT’S",
        "<s>",
        "</s>",
        "<unk>",
        "…",
        "\n",
        "\r",
        "\u00a0",
        "\ud800",
    ]
)


@given(st.sampled_from(MODELS), st.lists(st.lists(pieces | st.text(max_size=3)).map(" ".join)))
def test_a_batch_scores_as_its_sentences_do(model, texts):
    assert model.score_batch(iter(texts)).tolist() == [model.score(text) for text in texts]


@pytest.mark.parametrize("model", MODELS)
def test_the_kernel_agrees_with_the_next_word_scores(model):
    text = " ".join([*zipf_lines(60, seed=5), *LINES[:20], "zz"])  # Several of its chunks.
    words, scores = text.split(), model.word_scores(text)
    assert [score.word for score in scores] == [*words, "</s>"]
    assert sum(score.log_prob for score in scores) == pytest.approx(model.score(text))
    for place, word in enumerate([*model.word_ids(words), 2]):
        row = model.next_log_probs(" ".join(words[:place]))
        assert scores[place].log_prob == pytest.approx(row[word], abs=1e-9)


def test_many_batches():
    assert MODELS[0].score_batch(LINES).tolist() == [MODELS[0].score(line) for line in LINES]


def test_perplexity():
    model = NgramModel.train(C1, 2)
    assert model.perplexity(["a b", "", "b c"]) == pytest.approx((1 / 6 * 1 / 6) ** (-1 / 6))
    assert model.perplexity(["zz"], with_unknown=False) == pytest.approx(1 / (0.4 * 3 / 9))
    with pytest.raises(BeamstarError, match="needs a sentence"):
        model.perplexity([""])


@pytest.mark.parametrize("sentences", ["a b", [["a"]], [None], 3])
def test_what_is_not_sentences_is_refused(sentences):
    with pytest.raises(BeamstarError, match="must be a"):
        MODELS[0].score_batch(sentences)


def test_a_model_is_a_scorer():
    model = NgramModel.train(["a b c", "a b c", "a c"], 3)
    (result,) = beamstar.beam_search(model, ["A"], beam_width=3, alpha=0)
    assert result.hypotheses[0].text == "b c"
    assert result.hypotheses[0].log_prob == pytest.approx(model.score("a b c"))
    assert np.isneginf(model.log_probs(model.start([""]))[0, :2]).all()
    assert model.text_tokenizer.pieces[2:4] == [b"", b" a"]


@pytest.mark.parametrize("model", MODELS)
def test_a_restricted_model_scores_its_words_as_before(model):
    texts = [*LINES[:5], "w1 never-seen w2"]
    small = model.restrict(" ".join(texts).split())
    assert len(small.vocabulary) < 40
    assert small.score_batch(texts).tolist() == model.score_batch(texts).tolist()


def test_a_model_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(MODELS[1])).score("W1, w2") == MODELS[1].score("W1, w2")


@pytest.mark.slow
def test_the_command_prints_a_line_for_each_line(cli, tmp_path):
    NgramModel.train(C1, 2, output=tmp_path / "model")
    done = cli("lm", "score", tmp_path / "model", stdin="a b\r\n\r\nb c\r\n")
    assert done.stdout == "-1.791759\n\n-1.791759\n"
    assert "perplexity 1.82 over 6 tokens" in done.stderr
    done = cli("lm", "score", tmp_path / "model", "--json", stdin=b"a zz\n\xff\n", status=2)
    expected = math.log(2 / 3 * 0.4 * 0.5 / 9 * 0.4 * 3 / 9)
    assert json.loads(done.stdout) == pytest.approx(
        {"log_prob": expected, "unknown": 1, "tokens": 3, "perplexity": math.exp(-expected / 3)}
    )
    assert "line 2" in done.stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the text is too small")
def test_the_kernels_give_the_same_as_plain_python(cli, tmp_path):
    """These commands write and read ARPA, look words up, and score."""
    NgramModel.train([*LINES, " ".join(ODD[:-1])], 3, "kneser-ney", output=tmp_path / "model")
    outputs = []
    for off in "01":
        env, arpa = {"NUMBA_DISABLE_JIT": off}, tmp_path / f"{off}.arpa"
        cli("lm", "convert", tmp_path / "model", arpa, env=env)
        scores = cli("lm", "score", arpa, stdin="\n".join([*LINES[:50], *ODD[:-1]]), env=env).stdout
        outputs.append((arpa.read_bytes(), scores))
    assert outputs[0] == outputs[1]
