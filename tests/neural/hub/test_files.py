"""Reading a model from its files, good and bad. None of this needs torch."""

import json
import os
import socket
import subprocess
import sys
import threading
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
    ],
)
def test_a_damaged_settings_file_is_named(folder, file, text, cause):
    (folder / file).write_text(text)
    with pytest.raises(BeamstarError, match=cause):
        load_model(folder)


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
    done = python(
        f"beamstar.beam_search(beamstar.load_model({str(folder)!r}), [[5]])\n"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n", done.stderr


@pytest.fixture
def hub(folder):
    """A Hub with one model, `some/model`."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path, known = folder / self.path.rpartition("/")[2], "/some/model/" in self.path
            self.body = path.read_bytes() if known and path.is_file() else b""
            self.send_response(200 if self.body else 404)
            if not self.body:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{len(self.body):040x}"')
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
        yield {"HF_ENDPOINT": address, "HF_HOME": str(folder / "home"), "NO_PROXY": "127.0.0.1"}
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
    hub["HF_HUB_CACHE"] = hub["HF_HOME"]
    online = python(code, **hub, HF_HUB_OFFLINE="0").stdout.splitlines()
    with socket.socket() as deaf:  # It holds a port, and refuses every connection.
        deaf.bind(("127.0.0.1", 0))
        hub["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = python(code, **hub, HF_HUB_OFFLINE="0")
    offline = done.stdout.splitlines()
    assert "Retry" not in done.stderr
    assert online[0] == offline[0] == str(best(folder)[0].tokens)
    assert "has none of that name" in online[1]
    assert "cannot reach the Hugging Face Hub, and config.json is not in its cache" in offline[1]
