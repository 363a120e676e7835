import pytest
from ngram_reference import entries_of

from beamstar import BeamstarError, NgramModel
from beamstar.ngram.train.sentences import break_sentences


@pytest.mark.parametrize(
    "marked",
    [
        "It rained.| We left!| why?| No idea",
        "Mr. Lee and J. Doe of the U.S. paid 3.5 dollars... or more.",
        '"Why?" he asked.| "Go home."| She went.',
        "It's Tom's.| So was I.| The end",
        "你好。|再见！|",
        "all in lower case.| it still splits.| a b.| c d.| He was 3.| Then 4.| It was 1999.| May",
        "Obst, z. B. Äpfel bzw. Birnen, kostet ca. 3 Euro.| Vgl. Nr. 4 usw. und so.| Gut",
        "Am 3. Oktober, d. h. im 20. Jahrhundert, u. a. in der 2. Liga.| Er wurde 3.| Dann",
        "Berlin, 3. Mai.| Vom 1. bis 5. Juni.| Zu seinem 80. Geburtstag.| Ende",
        "Voir Mme. Roy, cf. la suite.| La Sra. Ruiz y Ud. también.| Это т. е. млн. руб. Да",
    ],
)
def test_sentences(marked):
    assert break_sentences(marked.replace("|", "")) == marked.replace("|", "\n")


def test_a_user_lists_more():
    text = "Die Abt. Recht, ibid. dort. Ibid. hier. Ende"
    assert break_sentences(text).count("\n") == 5
    assert break_sentences(text, ["Abt.", "", "ibid"]).count("\n") == 2
    assert ("Abt", ".", "Recht") in entries_of(NgramModel.train([text], 3, abbreviations=["Abt."]))
    for options in [{"abbreviations": "Abt."}, {"abbreviations": [3]}]:
        with pytest.raises(BeamstarError, match="abbreviations must be a list"):
            NgramModel.train([text], **options)


@pytest.mark.slow
def test_the_command_reads_them_from_a_file(cli, tmp_path):
    (tmp_path / "list").write_text("ibid. Abt.\r\n", "utf-8-sig")
    options = ["-o", tmp_path / "model", "--abbreviations", tmp_path / "list"]
    cli("lm", "train", *options, stdin="Die Abt. Recht")
    assert ("Abt", ".", "Recht") in entries_of(NgramModel.load(tmp_path / "model"))
