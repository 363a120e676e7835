"""Calls as a user of the last release wrote them. `results.json` holds what it answered."""

from functools import partial

import numpy as np
from release import toy

import beamstar
from beamstar import classic


def outcome(result):
    """What a result says of its outputs, without the work that it took."""
    return {"hypotheses": result.to_dict()["hypotheses"], "optimal": result.optimal}


def beam(scorer=None, input=None, **options):
    options = {"stop": "safe", "max_length": 6, **options}
    return outcome(beamstar.beam_search(scorer or toy.scorer(), [input], **options)[0])


def astar(**options):
    return outcome(beamstar.astar_search(toy.scorer(), [None], max_length=6, **options)[0])


def constrained(**rules):
    return beam(beamstar.constrain(toy.scorer(), **rules), beam_width=8)


def fused():
    return beam(beamstar.fuse([(toy.scorer(), 1.0), (toy.ngram(), 0.5)], unknown=-4.0), "")


def diagnosis():
    references = ["the cat sleeps", "a dog sleeps", "cat the"]
    found = beamstar.diagnose(
        toy.scorer(), [0, 1, 2], references, beam_width=1, max_length=6, stop="safe"
    )
    return {"shares": found.shares, "cases": found.to_dict()["cases"]}


def tuning():
    found = beamstar.tune(
        toy.ngram(), ["the", "a"], ["cat sat on the mat", "bird sang"],
        widths=[1, 4], alphas=[0.0, 1.0], max_length=8, stop="safe",
    )  # fmt: skip
    return [[t.beam_width, t.alpha, t.bleu, t.chrf, t.length_ratio] for t in found.trials]


def classic_nodes():
    def generate(X, Y_tm1, state_tm1):
        return state_tm1 + 1, toy.PROBABILITIES[Y_tm1], Y_tm1

    nodes = classic.beam_search(lambda X: np.zeros((1, 1)), generate, [1, 2], 0, 0, 4, 2, 6)
    return [
        [n.to_sequence_of_values(), n.to_sequence_of_extras(), n.cum_cost, n.length, n.state]
        for n in nodes
    ]


def recovered(bag, **options):
    result = beamstar.recover(bag, toy.ngram(), **options)
    return outcome(result) | {"unknown": result.unknown}


def all_recovered():
    bags = ["sang a bird", ["home", "ran", "cat", "the"], {"the": 2, "cat": 1, "sat": 1, "on": 1}]
    return [outcome(result) for result in beamstar.recover_all(bags, toy.MODEL, jobs=2)]


def describe(model):
    facts = "order smoothing factor tokenizer casing knows_punctuation total_count ngram_counts"
    (scan,) = model.scan(["the cat", "a yak"])
    return {
        **{name: getattr(model, name) for name in facts.split()},
        "words": sorted(model.vocabulary),
        "markers": [model.vocabulary.index(word) for word in ("<unk>", "<s>", "</s>")],
        "score": model.score("The cat sat"),
        "batch": model.score_batch(["the dog sat", "sat the dog"]),
        "terms": [[w.word, w.log_prob, w.order, w.unknown] for w in model.word_scores("a yak")],
        "perplexity": [model.perplexity(["a yak"], with_unknown=u) for u in (True, False)],
        "next": model.vocabulary[model.next_log_probs("the cat").argmax()],
        "tokens": model.tokenize("don't, cat"),
        "ids": model.word_ids(["yak", ","]),
        "scan": [len(scan.ids), len(scan.log_probs), scan.orders, scan.starts],
        "restricted": model.restrict(["the", "cat"]).score("the cat"),
        "retokenized": model.with_tokenizer("whitespace").tokenize("don't, cat"),
    }


def estimator():
    fitted = beamstar.LengthEstimator.fit(toy.LINES, toy.ngram(), [["the", "a"]])
    return [fitted.ratios, np.round(fitted.weights, 3), fitted.corpus_size]


def steps():
    seen = []
    beam(beam_width=2, observer=seen.append)
    return [
        [step.input, step.number, step.shared, step.cancelled]
        + [
            [[prefix.tokens, prefix.log_prob, prefix.score] for prefix in group]
            for group in (step.kept, step.pruned[:1], step.finished)
        ]
        for step in seen
    ]


def cancelled():
    (result,) = beamstar.beam_search(toy.scorer(), [None], observer=lambda step: step.cancel())
    return result.stop_reason


def traced():
    trace = beamstar.Trace.of(toy.scorer(), "", reference="a dog sleeps")
    beam(beam_width=1, observer=trace)
    return [trace.reference, trace.steps, trace.label(3), trace.ranked_by]


CALLS = {
    "beam, safe": partial(beam, n_best=3),
    "beam, transformers": partial(beam, n_best=3, stop="transformers", alpha=2.0),
    "beam, first": partial(beam, stop="first"),
    "beam, greedy": partial(beam, beam_width=1),
    "beam, gnmt": partial(beam, normalization="gnmt", reward=0.5, min_length=4),
    "beam, groups": partial(beam, groups=2, diversity=2.0, n_best=2),
    "beam, sample": partial(beam, sample=True, seed=3, n_best=2),
    "beam, n-gram": lambda: beam(toy.ngram(), "the cat"),
    "astar": partial(astar, n_best=2),
    "astar, alone": partial(astar, beam_width=0, alpha=0.0),
    "require": partial(constrained, require=["a cat"]),
    "one_of": partial(constrained, one_of=[["cat", "the dog"]]),
    "ban": partial(constrained, ban=["dog"]),
    "prefix": partial(constrained, prefix=lambda input: "cat"),
    "allowed": partial(constrained, allowed=["the dog", "cat"]),
    "no_repeat": partial(constrained, no_repeat=1, prefix="dog a"),
    "stop_at": partial(constrained, stop_at="dog"),
    "function": partial(constrained, function=lambda input, prefix: None if prefix else [3]),
    "fuse": fused,
    "diagnose": diagnosis,
    "tune": tuning,
    "classic": classic_nodes,
    "counts": partial(recovered, "mat the on sat cat the"),
    "counts, unknown": partial(recovered, "yak sang bird a"),
    "counts, beam": partial(recovered, "sang a bird", search="beam"),
    "counts, astar": partial(recovered, "sang a bird", search="astar"),
    "stopwords": partial(
        recovered, "mat sat cat", kind="stopwords", stop_words=["the", "on"], length=6
    ),
    "indicator": partial(recovered, "mat the on sat cat", kind="indicator", length=6),
    "bigrams": partial(recovered, {"the cat": 1, "cat ran": 1, "ran home": 1}, kind="bigrams"),
    "recover_all": all_recovered,
    "stupid backoff": lambda: describe(beamstar.NgramModel.train(toy.LINES, 3)),
    "kneser-ney": lambda: describe(beamstar.NgramModel.train(toy.LINES, 2, "kneser-ney")),
    "estimator": estimator,
    "steps": steps,
    "cancel": cancelled,
    "trace": traced,
}
