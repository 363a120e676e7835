"""`decode`, `diagnose` and `tune`, and the examples that need no download."""

import json
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from beamstar import NgramModel, beam_search
from beamstar.cli.decoding_options import load_scorer
from beamstar.io.formats import BY_NAME

CORPUS = ["the cat sat on the mat"] * 3 + ["the dog ran", "a dog sat on the rug", "a dog ran"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoding") / "small.lm"
    NgramModel.train(CORPUS, 3).save(path)
    return path


@pytest.fixture
def development(tmp_path, model):
    (tmp_path / "in").write_text("the cat\r\n\r\na dog\r\n\r\n", encoding="utf-16")
    (tmp_path / "out").write_text("sat on the mat\n\nsat on the rug\n")
    return "--model", model, "-i", tmp_path / "in", "--references", tmp_path / "out"


def test_the_default_model_continues_a_text(cli):
    record = json.loads(cli("decode", "i would like", "--model", "default", "--json").stdout)
    (best,) = record["hypotheses"]
    assert best["text"].startswith("to ") and best["finished"]
    assert sum(best["token_log_probs"]) == pytest.approx(best["log_prob"])
    assert record["bound"] >= best["score"]


@pytest.mark.parametrize("search", ["beam", "astar", "greedy"])
def test_each_line_gives_a_line_in_order(cli, model, search):
    done = cli("decode", "--model", model, "--search", search, stdin="the cat\n\nthe dog\n")
    assert done.stdout == "sat on the mat\n\nran\n"


def test_constraints_and_fusion_are_text(cli, model):
    flags = ["--require", "rug", "--one-of", "ran|dog", "--ban", "mat", "--prefix", "sat"]
    done = cli("decode", "the cat", "--model", model, "--fuse", model, "--n-best", 3, *flags)
    outputs = [text.split() for text in done.stdout.split("\t")]
    assert len(outputs) == 3
    for words in outputs:
        assert words[0] == "sat" and "rug" in words and "mat" not in words
        assert {"ran", "dog"} & set(words)


def test_constraints_that_clash_give_a_blank_line_and_the_reason(cli, model, tmp_path):
    (tmp_path / "allowed").write_text("sat\nran\n")
    done = cli(
        "decode", "a", "--model", model, "--allowed", tmp_path / "allowed", "--require", "on"
    )
    assert done.stdout == "\n"
    assert "holds 'on' and is among the 2 allowed" in done.stderr


@pytest.mark.slow
def test_an_output_keeps_to_its_line(cli):
    flags = ["--prefix", "one\ntwo", "--max-length", 3, "--threads", 1]
    done = cli("decode", "Count:", "--model", "hf:distilbert/distilgpt2", *flags)
    assert done.stdout == "one\\ntwo\n"
    assert "cut at 3 tokens" in done.stderr


def test_a_flag_without_effect_gets_a_note(cli, model):
    done = cli("decode", "the", "--model", model, "--sample", "--alpha", 1)
    assert "--alpha has no effect with --sample" in done.stderr


@pytest.mark.slow
def test_a_stop_string_may_be_typed_as_outputs_show_it():
    scorer = load_scorer(
        "hf:distilbert/distilgpt2", {"prefix": "one\n", "stop_at": ["\\n"]}, BY_NAME
    )
    assert beam_search(scorer, ["Count:"], max_length=5)[0].text == " one\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--beam-width", 0], "beam_width must be"),
        (["--search", "astar", "--groups", 2], "--groups does not apply to --search astar"),
        (["--reward", 1e308], "reward must be from"),
        (["--seed", 1], "--seed does nothing without --sample"),
        (["--engine", "fast"], "only for Hugging Face models"),
        (["--require", "zebra"], "cannot spell 'zebra'"),
        (["-i", "file"], "not both"),
        (["--trace", "/no/such/folder/page.html"], "cannot write"),
    ],
)
def test_a_bad_flag_is_named(cli, model, flags, cause):
    done = cli("decode", "the", "--model", model, *flags, status=2)
    assert cause in done.stderr and done.stdout == ""


@pytest.mark.parametrize(("command", "flag"), [("decode", "--trace"), ("tune", "--plot")])
def test_an_unwritable_page_fails_before_the_model_is_loaded(cli, tmp_path, command, flag):
    more = ["--references", "none.txt"] if command == "tune" else []
    page = tmp_path / "missing" / "page.html"
    assert "page.html" in cli(command, "--model", "none.lm", flag, page, *more, status=2).stderr


@pytest.mark.slow
def test_diagnose(cli, development):
    record = json.loads(cli("diagnose", *development, "--json").stdout)
    verdicts = [(case["line"], case["verdict"]) for case in record["cases"]]
    assert verdicts == [(1, "correct"), (3, "model_error")]
    assert "Model error                     1    50%" in cli("diagnose", *development).stdout


@pytest.mark.slow
def test_tune_gives_a_table_and_a_plot(cli, development, tmp_path):
    flags = ["--widths", "1,3", "--alphas", "0,1", "--plot", tmp_path / "plot.svg"]
    lines = cli("tune", *development, *flags).stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:5]] == [[w, a] for w in "13" for a in "01"]
    assert lines[-1].startswith("Recommended: --beam-width 1 ")
    plot = ElementTree.parse(tmp_path / "plot.svg")
    assert len(plot.findall(".//{*}polyline")) == 4 * 2
    done = cli("tune", *development, "--json", "--plot", tmp_path / "plot.html")
    assert len(json.loads(done.stdout)["trials"]) == 15
    assert "<svg" in (tmp_path / "plot.html").read_text()


@pytest.mark.parametrize("command", ["diagnose", "tune"])
def test_files_of_different_lengths_are_refused_with_both_counts(cli, development, command):
    development[-1].write_text("one\n")
    assert "has 3 lines and" in (message := cli(command, *development, status=2).stderr)
    assert "has 1;" in message


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("own_function", ["greedy: the cat sleeps", "A*:     a dog sleeps - proved: True"]),
        ("numpy_rnn", ["3 three", "7 seven"]),
    ],
)
def test_examples(name, lines, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
    printed = capsys.readouterr().out
    assert all(line in printed for line in lines)


@pytest.mark.slow
def test_structured_output(cli, model, tmp_path):
    (tmp_path / "grammar").write_text('start: "sat on " ("a" | "the") " rug"', encoding="utf-16")
    for flags in (["--regex", "sat on (a|the) rug"], ["--grammar", tmp_path / "grammar"]):
        assert cli("decode", "the cat", "--model", model, *flags).stdout == "sat on the rug\n"


def test_a_schema_that_is_not_json_fails_before_the_model_is_loaded(cli, tmp_path):
    (tmp_path / "schema").write_text('{\n"type": object}')
    done = cli("decode", "a", "--model", "none.lm", "--json-schema", tmp_path / "schema", status=2)
    assert "line 2: not valid JSON" in done.stderr


@pytest.mark.slow
def test_rank_prints_each_choice_with_its_share(cli, model, tmp_path):
    done = cli("rank", "the dog", "--model", model, "--choice", "sat", "--choice", "ran")
    shares, names = zip(*(line.split("\t") for line in done.stdout.splitlines()), strict=True)
    assert names == ("ran", "sat") and sum(map(float, shares)) == pytest.approx(1, abs=1e-3)
    (tmp_path / "choices").write_text("ran\nzebra\nsat\n")
    flags = ["--choices", tmp_path / "choices", "--no-end", "--json"]
    done = cli("rank", "--model", model, *flags, stdin="the cat\n\nthe dog\n")
    orders = [
        [c["index"] for c in json.loads(line)["choices"]] for line in done.stdout.splitlines()
    ]
    assert orders == [[2, 0, 1], [], [0, 2, 1]] and "cannot spell 'zebra'" in done.stderr
    assert "give either --choice" in cli("rank", "a", "--model", model, status=2).stderr


def test_a_boosted_phrase_is_favoured(cli, model):
    assert cli("decode", "the cat", "--model", model, "--boost", "rug").stdout.endswith("rug\n")


@pytest.mark.parametrize("search", ["beam", "astar"])
def test_a_live_pipe_gets_each_answer_and_keeps_it_after_ctrl_c(model, search):
    command = [sys.executable, "-m", "beamstar", "decode", "--model", model, "--search", search]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        for line, answer in [("a", "dog sat on the mat"), ("", ""), ("the cat", "sat on the mat")]:
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == answer + "\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        watchdog.cancel()


@pytest.mark.parametrize("name", ["rank", "score", "records"])
def test_scores_come_while_a_pipe_is_open(cli, model, name):
    words = {
        "rank": ["rank", "--model", model, "--choice", "sat", "--choice", "ran"],
        "score": ["lm", "score", model],
        "records": ["lm", "score", model, "--text-field", "says"],
    }[name]
    lines = [json.dumps({"says": s}) if name == "records" else s for s in ("the cat", "", "a dog")]
    answers = cli(*words, stdin="\n".join(lines)).stdout.splitlines(keepends=True)
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-m", "beamstar", *words], text=True, **pipes
    ) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        for line, answer in zip(lines, answers, strict=True):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == answer
        process.stdin.close()
        assert process.wait() == 0
        watchdog.cancel()


def test_sentences_are_decoded_alone_with_their_own_terms(cli, model, tmp_path):
    (tmp_path / "terms.csv").write_text("source,target\ncat,rug\n")
    flags = ["--split", "sentences", "--glossary", tmp_path / "terms.csv", "--json"]
    flags += ["--trace", tmp_path / "trace.html"]
    done = cli("decode", "--model", model, *flags, stdin="\nSee the cat! See the dog\nthe dog\n")
    blank, split, single = map(json.loads, done.stdout.splitlines())
    assert [each["source"] for each in split["sentences"]] == ["See the cat!", "See the dog"]
    first, second = (each["hypotheses"][0]["text"] for each in split["sentences"])
    assert "rug" in first and second == single["hypotheses"][0]["text"] == "ran"
    assert split["hypotheses"][0]["text"] == f"{first} ran" and blank["stop_reason"] == "blank"
    assert "See the dog" in (tmp_path / "trace.html").read_text()


@pytest.mark.slow
def test_a_required_phrase_goes_to_one_sentence_and_none_is_lost(cli):
    flags = ["--model", "hf:google-t5/t5-small", "--prompt", "translate English to German: "]
    flags += ["--require", "Wagen", "--one-of", "Gebäude|Bauwerk", "--json"]
    lines = "The car is red. It is raining. The house is small.\n\nThe car is by the house.\n"
    split, _, single = map(json.loads, cli("decode", *flags, stdin=lines).stdout.splitlines())
    car, rain, house = (each["hypotheses"][0]["text"] for each in split["sentences"])
    assert "Wagen ist rot" in car and "regnet" in rain and "Gebäude ist klein" in house
    assert split["hypotheses"][0]["text"] == f"{car} {rain} {house}" and not split["optimal"]
    assert "Wagen" in single["hypotheses"][0]["text"]


@pytest.mark.slow
def test_a_line_past_the_context_fails_alone(cli):
    flags = ["--model", "hf:distilbert/distilgpt2", "--max-length", 2, "--threads", 1]
    done = cli("decode", *flags, stdin=f"One\n{'word ' * 1100}\nOne\n", status=2)
    first, blank, last = done.stdout.splitlines()
    assert first == last != blank == "" and "error: line 2: the input has 11" in done.stderr


@pytest.mark.slow
def test_t5_translates_every_sentence_of_a_line(cli):
    prompt, parts = "translate English to German: ", ["The house is small.", '"We are here."']
    lines = [prompt + text for text in (*parts, " ".join(parts))]
    done = cli("decode", "--model", "hf:google-t5/t5-small", "--json", stdin="\n".join(lines))
    records = list(map(json.loads, done.stdout.splitlines()))
    first, second, both = (record["hypotheses"][0]["text"] for record in records)
    assert both == f"{first} {second}" and len(records[2]["sentences"]) == 2
