"""How to reach each public thing of release 0.1.0, so that its names can be listed or used."""

import inspect
from functools import reduce
from importlib import import_module

import numpy as np
from release import toy

import beamstar
from beamstar import classic


def find(name):
    """The object behind a name such as `beamstar.search.table:Table.top`."""
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), import_module(module))


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"]


def instances():
    """One of each kind of object that a user is handed."""
    scorer, steps = toy.scorer(), []
    (result,) = beamstar.beam_search(scorer, [None], observer=steps.append, max_length=6)
    recovery = beamstar.recover("sang a bird", toy.ngram())
    diagnosis = beamstar.diagnose(scorer, [None], ["a dog"], max_length=6)
    tuning = beamstar.tune(scorer, [None], ["a dog"], widths=[1], alphas=[0], max_length=6)
    (node,) = classic.beam_search(
        lambda X: np.zeros((1, 1)), lambda X, Y, state: (state, toy.CHANCES[Y], None), [1], 0, 0
    )
    return {
        "FunctionScorer": scorer,
        "Table": scorer.table(scorer.start([None]), [1]),
        "Limits": scorer.limits(scorer.start([None])[0]),
        "Result": result,
        "Hypothesis": result.hypotheses[0],
        "Step": steps[0],
        "Step.kept": steps[0].kept[0],
        "recover": recovery,
        "recover.hypotheses": recovery.hypotheses[0],
        "diagnose": diagnosis,
        "diagnose.cases": diagnosis.cases[0],
        "tune": tuning,
        "tune.trials": tuning.trials[0],
        "classic": node,
        "NgramModel": toy.ngram(),
        "LengthEstimator": beamstar.LengthEstimator.load(toy.ESTIMATOR),
        "Trace": beamstar.Trace(),
        "audit": toy.audit(None, defence_sample=0),
    }
