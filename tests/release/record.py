"""Write the fixtures. Only release 0.1.0 may run this: they are the record of what it did.

With that release installed, from the folder `tests`: `python -m release.record`.
"""

import dataclasses
import inspect
import json
import pickle
import shutil
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

import typer
from release import calls, commands, compare, surface, toy

import beamstar

WHOLE_MODULES = "classic errors search.scorer search.table search.result search.options"
SINGLE_NAMES = [
    "cli:main",
    "neural.settings:Settings",
    "recovery.problem:Recovery",
    "report.tuning:write_tuning",
    "ngram.model:_from_bytes",
]
# Members that no page describes, and whose types are private.
INTERNAL = {"contents", "trie", "root", "drawing", "ratio", "from_presence"}
# What stands behind each `**options`, and the fields that the function refuses.
BEAM, RECOVER = "search.options:BeamOptions", "recovery.options:Options"
HIDDEN = {
    "beam_search": ([BEAM], ""),
    "astar_search": (["search.options:AStarOptions"], ""),
    "diagnose": ([BEAM], ""),
    "tune": ([BEAM], "beam_width alpha groups sample"),
    "recover": ([RECOVER], ""),
    "recover_all": ([RECOVER], ""),
    "audit": (
        [RECOVER, "auditing.index:Reading", "auditing.running:Request"],
        "index reading originals options",
    ),
    "load_model": (["neural.settings:Settings"], ""),
    "NgramModel.train": (["ngram.options:TrainingOptions"], "order smoothing tokenizer"),
}


def write(name, record):
    """One entry a line."""
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in record.items())
    (toy.FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_files():
    model = beamstar.NgramModel.train(toy.LINES, 3)
    model.save(toy.MODEL)
    (toy.FIXTURES / "model.pickle").write_bytes(pickle.dumps(model, 4))
    beamstar.LengthEstimator.fit(toy.LINES, model, [["the", "on"]]).save(toy.ESTIMATOR)
    texts = [*toy.LINES[1:3], *toy.LINES[4:]]
    toy.ORIGINALS.write_text("".join(f"{text}\n" for text in texts))
    bags = (json.dumps(Counter(text.split()), sort_keys=True) for text in texts)
    toy.INDEX.write_text("".join(f"{bag}\n" for bag in bags))
    for name in ("finished", "unfinished"):
        folder = toy.FIXTURES / f"audit-{name}"
        shutil.rmtree(folder, ignore_errors=True)
        toy.audit(folder, defence_sample=0)
        (folder / ".lock").unlink(missing_ok=True)
    # As a kill leaves it: two records, and the start of a third.
    (folder / "summary.json").unlink()
    (folder / "report.html").unlink()
    lines = (folder / "documents.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "documents.jsonl").write_bytes(b"".join(lines[:2]) + lines[2][:40])


def members(thing):
    left_out = {*dir(tuple), *dir(ValueError), *INTERNAL}
    if isinstance(thing, beamstar.Hypothesis):
        left_out.add("of")
    return [name for name in dir(thing) if name[0] != "_" and name not in left_out]


def public_names():
    yield from (f"beamstar:{name}" for name in beamstar.__all__)
    yield from (f"beamstar.{name}" for name in SINGLE_NAMES)
    for module in (f"beamstar.{name}" for name in WHOLE_MODULES.split()):
        for name, thing in vars(import_module(module)).items():
            is_own = getattr(thing, "__module__", None) == module
            is_listed = name in beamstar.__all__ and thing is getattr(beamstar, name)
            if name[0] != "_" and is_own and not is_listed:
                yield f"{module}:{name}"


def signatures():
    for name in public_names():
        thing = surface.find(name)
        is_class = inspect.isclass(thing)
        if is_class and issubclass(thing, Exception):
            continue
        if name != "beamstar:NgramModel":  # Its constructor takes a private type.
            yield name, signature(name)
        for member in members(thing) if is_class else ():
            if member in vars(thing) and callable(getattr(thing, member)):
                yield f"{name}.{member}", signature(f"{name}.{member}")


def signature(name):
    function = surface.find(name)
    parameters = inspect.signature(function).parameters.values()
    keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    classes, refused = HIDDEN.get(name.removeprefix("beamstar:"), ([], ""))
    for options in classes:
        found = dataclasses.fields(surface.find(f"beamstar.{options}"))
        keywords += [f.name for f in found if f.name not in refused.split() + keywords]
    return {"positional": surface.positional(function), "keywords": keywords}


def flags(command, path=""):
    """A flag that takes a value ends in `=`."""
    options = [p for p in command.params if p.param_type_name == "option"]
    found = [o + "=" * (not p.is_flag) for p in options for o in p.opts + p.secondary_opts]
    if path:
        yield path.strip(), found
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{path} {name}")


def main():
    write_files()
    write("signatures", dict(signatures()))
    write("members", {name: members(thing) for name, thing in surface.instances().items()})
    write("flags", dict(flags(typer.main.get_command(surface.find("beamstar.cli:app")))))
    written = {name: commands.printed(name) for name in commands.PRINTING}
    for name in commands.AUDITS:
        with tempfile.TemporaryDirectory() as folder:
            written[name] = commands.audit_files(name, Path(folder))
    write("fields", {name: sorted(compare.fields(value)) for name, value in written.items()})
    results = json.dumps(compare.plain({name: call() for name, call in calls.CALLS.items()}))
    write("results", json.loads(results, parse_float=lambda text: round(float(text), 5)))


if __name__ == "__main__":
    main()
