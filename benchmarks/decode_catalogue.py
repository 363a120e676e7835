"""A catalogue of a million names: building it, opening it, and its proved top 100.

python benchmarks/decode_catalogue.py chat|base
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from faker.providers.person.en_US import Provider

import beamstar

SETTINGS = {
    "chat": (
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
        "Make up a name for a chess champion. Answer with the name only.",
    ),
    "base": ("hf:distilbert/distilgpt2", "The winner of this year's chess tournament is"),
}


def names(count):
    """Faker's given names and surnames, some with an initial between them."""
    rng, found = random.Random(0), {}
    given, surnames = sorted(Provider.first_names), sorted(Provider.last_names)
    while len(found) < count:
        initial = rng.choice(["", f"{rng.choice(given)[0]}. "])
        found[f"{rng.choice(given)} {initial}{rng.choice(surnames)}"] = None
    return list(found)


def timed(label, work):
    began, cpu = time.perf_counter(), time.process_time()
    done = work()
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(f"{label}: {seconds:.2f} s, {cpu:.2f} s of CPU", flush=True)
    return done


if __name__ == "__main__":
    name, PROMPT = SETTINGS[sys.argv[1]]
    model = beamstar.load_model(name, chat=sys.argv[1] == "chat", threads=1)
    entries = names(1_000_000)
    beamstar.astar_search(beamstar.constrain(model, allowed=entries[:50]), [PROMPT])
    built = timed("build", lambda: beamstar.Catalogue(model, entries))
    with tempfile.TemporaryDirectory() as folder:
        built.save(path := Path(folder) / "names.catalogue")
        print(f"{path.stat().st_size / 1e6:.0f} MB")
        scorer = timed(
            "open", lambda: beamstar.constrain(model, allowed=beamstar.Catalogue.load(path, model))
        )
    timed("first greedy search", lambda: beamstar.beam_search(scorer, [PROMPT], beam_width=1))
    options = {"n_best": 100, "alpha": 0}
    exact = timed(
        "A*", lambda: beamstar.astar_search(scorer, [PROMPT], max_expanded=5_000, **options)
    )
    beam = timed("beam", lambda: beamstar.beam_search(scorer, [PROMPT], beam_width=100, **options))
    best = {found.text for found in exact[0].hypotheses}
    for label, (result,) in (("A*", exact), ("beam", beam)):
        held = sum(found.text in best for found in result.hypotheses)
        print(
            f"{label}: {result.proved_ranks} ranks proved, {held} of A*'s, {result.expanded} rows"
        )
