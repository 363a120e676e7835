import pytest
import sacrebleu

from beamstar._support.bleu import corpus_bleu

OUTPUTS = ["the cat sat on the mat, and slept.", "it's late", ""]
REFERENCES = ["the cat sat on a mat, and slept.", "it is late", "nothing came"]


@pytest.mark.parametrize(("tokenized", "tokenize"), [(False, "13a"), (True, "none")])
def test_bleu_is_sacrebleus(tokenized, tokenize):
    expected = sacrebleu.corpus_bleu(OUTPUTS, [REFERENCES], tokenize=tokenize).score
    assert 0 < expected < 100
    assert corpus_bleu(OUTPUTS, REFERENCES, tokenized=tokenized) == pytest.approx(expected)
