"""Reading a model from its files, good and bad. None of this needs torch."""

import json
import os
import socket
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from beamstar import BeamstarError, BeamstarWarning, beam_search, load_model
from beamstar.neural import loading
from beamstar.neural.fast.families import describe
from beamstar.neural.fast.layers import Weight, parts_of
from beamstar.neural.fast.weights import memory

CONFIG = {"model_type": "gpt2", "n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 16}
CONFIG |= {"vocab_size": 50, "eos_token_id": 1}
WEIGHTS = "model.safetensors"


def write_safetensors(path, tensors):
    header, start = {"__metadata__": {"format": "pt"}}, 0
    for name, tensor in tensors.items():
        offsets = [start, start := start + tensor.nbytes]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()  # unpadded, so that the numbers are not aligned
    numbers = b"".join(tensor.tobytes() for tensor in tensors.values())
    path.write_bytes(len(text).to_bytes(8, "little") + text + numbers)


@pytest.fixture
def tensors():
    random = np.random.default_rng(0)
    weights = (each for each in parts_of(describe(CONFIG), Weight) if not each.tied_to)
    return {each.name: random.standard_normal(each.shape, np.float32) / 4 for each in weights}


@pytest.fixture
def folder(tmp_path, tensors):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    write_safetensors(tmp_path / WEIGHTS, tensors)
    return tmp_path


def best(folder):
    return beam_search(load_model(folder), [[5, 6]], max_length=4)[0].hypotheses


def shard(folder, tensors):
    (folder / WEIGHTS).unlink()
    places = {name: f"part-{place % 2}.safetensors" for place, name in enumerate(tensors)}
    for file in set(places.values()):
        write_safetensors(folder / file, {n: t for n, t in tensors.items() if places[n] == file})
    (folder / f"{WEIGHTS}.index.json").write_text(json.dumps({"weight_map": places}))


def test_shards_give_what_one_file_does_and_a_missing_one_is_named(folder, tensors):
    expected = best(folder)
    shard(folder, tensors)
    assert best(folder) == expected
    (folder / "part-1.safetensors").unlink()
    with pytest.raises(BeamstarError, match=r"part-1\.safetensors is missing"):
        load_model(folder)


def test_other_names_for_the_same_model_change_nothing(folder, tensors):
    expected, embedding = best(folder), tensors.pop("wte.weight")
    renamed = {f"transformer.{name}": tensor for name, tensor in tensors.items()}
    write_safetensors(folder / WEIGHTS, renamed | {"lm_head.weight": embedding})
    config = json.dumps(CONFIG | {"architectures": ["GPT2Model"]}, indent=2)
    (folder / "config.json").write_text(config, "utf-8-sig", newline="\r\n")
    assert best(folder) == expected


def test_a_loaded_model_no_longer_needs_its_file(folder):
    scorer, expected = load_model(folder), best(folder)
    (folder / WEIGHTS).write_bytes(b"")
    assert beam_search(scorer, [[5, 6]], max_length=4)[0].hypotheses == expected


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], r"is cut short: it has [\d,]+ of its [\d,]+ bytes"),
        (lambda data: data[:100], "is cut short: it has only 100 bytes"),
        (lambda data: b"", "is cut short: it has only 0 bytes"),
        (lambda data: b"<!DOCTYPE html>" + data, "is not a safetensors file"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (lambda data: data.replace(b'"shape"', b'"shapo"', 1), "has a damaged header"),
        (lambda data: data.replace(b"[50, 32]", b"[51, 32]", 1), "has a damaged header"),
    ],
)
def test_a_damaged_weights_file_is_named(folder, damage, cause):
    (folder / WEIGHTS).write_bytes(damage((folder / WEIGHTS).read_bytes()))
    with pytest.raises(BeamstarError, match=f"{WEIGHTS} {cause}"):
        load_model(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"vocab_size": 60}, r"wte.weight has the shape \(50, 32\).*implies \(60, 32\)"),
        ({"n_layer": 3}, r"h\.2\.ln_1\.weight is missing"),
        ({"tie_word_embeddings": False}, r"lm_head\.weight is missing"),
    ],
)
def test_weights_of_another_model_are_refused(folder, change, cause):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(BeamstarError, match=f"do not fit its config.json: .*{cause}"):
        load_model(folder)


def test_weights_that_go_unused_get_a_note(folder):
    (folder / "config.json").write_text(json.dumps(CONFIG | {"n_layer": 1}))
    with pytest.warns(BeamstarWarning, match=r"no place for the tensor h\.1\..* and 11 more"):
        load_model(folder)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("config.json", '{"model_type": ', "config.json is not valid JSON"),
        ("generation_config.json", "[]", "generation_config.json does not hold a JSON object"),
        ("tokenizer.json", '{"version": ', "tokenizer.json cannot be read"),
        ("config.json", "{}", "config.json names no model_type"),
        ("vocab.json", "{}", "merges.txt is missing"),
        ("tokenizer_config.json", "{}", "tokenizer.json is missing"),
        ("generation_config.json", '{"eos_token_id": "1"}', "eos_token_id='1', and it must be"),
        ("generation_config.json", '{"bad_words_ids": [5]}', r"of type list\[list\[int"),
    ],
)
def test_a_damaged_settings_file_is_named(folder, file, text, cause):
    (folder / file).write_text(text)
    with pytest.raises(BeamstarError, match=cause):
        load_model(folder)


@pytest.mark.parametrize("token", [-1, 55, 50256])
def test_a_start_token_outside_the_vocabulary_is_refused(folder, token):
    (folder / "generation_config.json").write_text(json.dumps({"bos_token_id": token}))
    with pytest.raises(BeamstarError, match=f"bos_token_id {token} is outside its vocabulary"):
        beam_search(load_model(folder), [[]])


def add_tokenizer(folder):
    (folder / "vocab.json").write_text(json.dumps({"a": 0, "<|endoftext|>": 1, "b": 2, "Ġ": 3}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")


@pytest.mark.parametrize("input", ["caf\udce9", [{"role": "user", "content": "\ud83d"}]])
def test_text_that_is_not_unicode_is_refused(folder, input):
    add_tokenizer(folder)
    with pytest.raises(BeamstarError, match=r"index 1.*holds '\\ud.*which is no character"):
        beam_search(load_model(folder), ["a", input])


def test_a_models_own_code_gets_a_note(folder):
    (folder / "config.json").write_text(json.dumps(CONFIG | {"auto_map": {"AutoModel": "own.Own"}}))
    with pytest.warns(BeamstarWarning, match="never run, so it runs as a plain gpt2"):
        load_model(folder)


def test_int8_is_refused_for_another_family_before_its_weights_are_looked_for(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bloom"}')
    with pytest.raises(BeamstarError, match=r"int8 needs the fast engine.*bloom"):
        load_model(tmp_path, int8=True)


def test_a_shard_outside_the_folder_is_not_read(folder):
    (folder / WEIGHTS).unlink()
    (folder / f"{WEIGHTS}.index.json").write_text('{"weight_map": {"a": "../other.safetensors"}}')
    with pytest.raises(BeamstarError, match="does not list files that stand beside it"):
        load_model(folder)


def test_a_pickle_is_not_opened(folder):
    (folder / WEIGHTS).rename(folder / "pytorch_model.bin")
    with pytest.raises(BeamstarError, match=r"only in pytorch_model\.bin.*save_pretrained"):
        load_model(folder)


def test_a_model_that_is_too_large_is_refused_with_its_size(folder, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 80_000)
    with pytest.raises(BeamstarError, match=r"needs 0\.107 MB.*--int8\) it needs 0\.0346 MB$"):
        load_model(folder)
    assert load_model(folder, int8=True).engine.name == "fast"


def test_a_vast_model_is_refused_before_its_weights_are_looked_for(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"n_embd": 2**22}))
    with pytest.raises(BeamstarError, match=r"needs at least [\d,.]+ GB.*still too much"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"model_type": "bloom"}, {}, "does not implement the model type 'bloom'"),
        ({"new_trick": 1}, {}, "does not implement the config key 'new_trick'"),
        ({"is_encoder_decoder": True}, {}, "does not implement is_encoder_decoder=True"),
        ({"n_head": 64}, {}, "does not implement the values in this config"),
        ({}, {"engine": "torch"}, "the torch engine"),
    ],
)
def test_without_torch_another_model_gets_the_command(folder, monkeypatch, change, options, cause):
    monkeypatch.setattr(loading, "find_spec", lambda _: None)
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(BeamstarError, match=rf"{cause}.* needs torch.*pip install '\.\[neural\]'"):
        load_model(folder, **options)


def python(code, **environment):
    command = [sys.executable, "-c", f"import sys, beamstar\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.slow
def test_torch_and_transformers_are_not_imported(folder):
    add_tokenizer(folder)
    done = python(
        f"model = beamstar.load_model({str(folder)!r}, chat=True)\n"
        "beamstar.beam_search(model, ['a b'], max_length=3)[0].text\n"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n", done.stderr


@pytest.fixture
def hub(folder):
    """A Hub with one model, `some/model`. Its pull request, tag `v1` and API are subfolders.

    If the folder has a file `mirror`, a missing file gets the status in it, and no error code.
    """
    places = {"main": "", "a" * 40: "", "refs%2Fpr%2F7": "request", "v1": "v1", "c" * 40: "v1"}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path, known = self.path.partition("?")[0], "/some/model/" in self.path
            revision, _, file = path.partition("/resolve/")[2].partition("/")
            place = places.get(revision, "absent")
            if path.startswith("/api/"):
                place, file = "api", path.rpartition("/")[2]
            path = folder / place / file
            self.body = path.read_bytes() if known and path.is_file() else b""
            mirror = folder / "mirror"
            missing = int(mirror.read_text()) if mirror.exists() else 404
            self.send_response(200 if self.body else missing)
            if not self.body and not mirror.exists():
                lacking = "Repo" if not known else "Revision" if place == "absent" else "Entry"
                self.send_header("X-Error-Code", f"{lacking}NotFound")
            self.send_header("X-Repo-Commit", {"": "a", "v1": "c"}.get(place, "b") * 40)
            self.send_header("ETag", f'"{zlib.crc32(self.body):040x}"')
            self.send_header("Content-Length", str(len(self.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        home = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE"], str(folder / "home"))
        yield {"HF_ENDPOINT": address, "NO_PROXY": "127.0.0.1", **home}
        server.shutdown()


@pytest.mark.slow
def test_a_model_is_downloaded_once_and_then_needs_no_network(folder, hub):
    code = """
for name in "some/model", "other/model":
    try:
        scorer = beamstar.load_model(f"hf:{name}")
        print(beamstar.beam_search(scorer, [[5, 6]], max_length=4)[0].hypotheses[0].tokens)
    except beamstar.BeamstarError as error:
        print(error)
"""
    online = python(code, **hub, HF_HUB_OFFLINE="0").stdout.splitlines()
    with socket.socket() as deaf:  # It holds a port, and refuses every connection.
        deaf.bind(("127.0.0.1", 0))
        hub["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = python(code, **hub, HF_HUB_OFFLINE="0")
    offline = done.stdout.splitlines()
    assert "Retry" not in done.stderr and "Warning" not in done.stderr
    assert online[0] == offline[0] == str(best(folder)[0].tokens)
    assert "has none of that name" in online[1]
    assert "cannot reach the Hugging Face Hub, and config.json is not in its cache" in offline[1]


@pytest.mark.slow
def test_a_revision_and_a_subfolder_are_read_online_and_offline(folder, tensors, hub):
    expected = []
    for sign, place in ((1, folder / "v1"), (-1, folder / "v1" / "inner")):
        place.mkdir()
        (place / "config.json").write_text(json.dumps(CONFIG))
        write_safetensors(place / WEIGHTS, {n: sign * t[::-1] for n, t in tensors.items()})
        expected.append(str(best(place)[0].tokens))
    assert len({*expected, str(best(folder)[0].tokens)}) == 3
    assert (
        best(place)
        == beam_search(load_model(folder, subfolder="v1/inner"), [[5, 6]], max_length=4)[
            0
        ].hypotheses
    )
    code = """
from importlib.util import find_spec
engine = "torch" if find_spec("transformers") else "fast"
for name, options in [
    ("some/model@v1", {}),
    ("some/model/inner@v1", {}),
    ("some/model", {"subfolder": "inner", "revision": "v1", "engine": engine}),
    ("some/model@v2", {}),
]:
    try:
        scorer = beamstar.load_model(f"hf:{name}", **options)
        print(beamstar.beam_search(scorer, [[5, 6]], max_length=4)[0].hypotheses[0].tokens)
    except beamstar.BeamstarError as error:
        print(error)
"""
    online = python(code, **hub, HF_HUB_OFFLINE="0").stdout.splitlines()
    offline = python(code.replace(": engine", ": 'fast'"), **hub, HF_HUB_OFFLINE="1").stdout
    assert online[:3] == offline.splitlines()[:3] == [*expected, expected[1]]
    assert "has no such revision" in online[3] and "HF_TOKEN" not in online[3]


SEARCH = """
scorer = beamstar.load_model("hf:some/model")
print(beamstar.beam_search(scorer, [[5, 6]], max_length=4)[0].hypotheses[0].tokens)
"""


@pytest.mark.slow
def test_a_mirror_may_say_that_a_file_is_missing_with_a_bare_404(folder, hub):
    (folder / "mirror").write_text("403")
    assert "answered with status 403" in python(SEARCH, **hub, HF_HUB_OFFLINE="0").stderr
    (folder / "mirror").write_text("404")
    done = python(SEARCH, **hub, HF_HUB_OFFLINE="0")
    assert (done.stdout, "Warning" in done.stderr) == (f"{best(folder)[0].tokens}\n", False)


@pytest.mark.slow
def test_offline_a_file_that_was_never_asked_for_gets_a_note(folder, hub):
    fetch = "from huggingface_hub import hf_hub_download as get\n"
    fetch += f"get('some/model', 'config.json'), get('some/model', '{WEIGHTS}')"
    python(fetch, **hub, HF_HUB_OFFLINE="0")
    notes = python(SEARCH, **hub, HF_HUB_OFFLINE="1").stderr
    for file in ("generation_config.json", "tokenizer_config.json"):
        assert f"{file} is not in the cache" in notes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("author", "parent", "is_used"),
    [("SFconvertbot", "a", True), ("SFconvertbot", "c", False), ("stranger", "a", False)],
)
def test_the_hubs_conversion_of_this_commit_stands_in_for_a_pickle(
    folder, hub, author, parent, is_used
):
    expected, date = f"{best(folder)[0].tokens}\n", "2024-01-01T00:00:00.000Z"
    for place in ("api", "request"):
        (folder / place).mkdir()
    (folder / WEIGHTS).rename(folder / "request" / WEIGHTS)
    (folder / "pytorch_model.bin").write_bytes(b"never opened")
    request = {"title": "", "num": 7, "author": {"name": author}, "createdAt": date}
    request |= {"status": "open", "repo": {"name": "some/model", "type": "model"}}
    listed = {"count": 1, "start": 0, "discussions": [request | {"isPullRequest": True}]}
    commit = {"authors": [], "date": date, "title": "", "message": ""}
    commits = [commit | {"id": letter * 40} for letter in ("b", parent)]
    (folder / "api" / "discussions").write_text(json.dumps(listed))
    (folder / "api" / "refs%2Fpr%2F7").write_text(json.dumps(commits))
    online = python(SEARCH, **hub, HF_HUB_OFFLINE="0")
    if is_used:
        offline = python(SEARCH, **hub, HF_HUB_OFFLINE="1")
        assert online.stdout == offline.stdout == expected, online.stderr + offline.stderr
    else:
        assert "only in pytorch_model.bin" in online.stderr
