"""Comparisons that let an answer gain fields, and never lose or change one."""

import json

import pytest


def plain(value):
    """`value` as JSON would hold it."""
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def differences(released, today, where="answer"):
    """Each place where `today` lacks or contradicts what was released."""
    if isinstance(released, dict) and isinstance(today, dict):
        found = [f"{where}.{key} is gone" for key in released if key not in today]
        pairs = [(key, released[key], today[key]) for key in released if key in today]
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        found, pairs = [], zip(range(len(today)), released, today, strict=True)
    else:
        wanted = pytest.approx(released, abs=1e-4) if isinstance(released, float) else released
        return [] if today == wanted else [f"{where} was {released!r}, and is {today!r}"]
    for key, old, new in pairs:
        found += differences(old, new, f"{where}.{key}")
    return found


def fields(value, path=""):
    """The path of every key in some JSON, such as `hypotheses.text`."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    if isinstance(value, dict):
        inner = (fields(item, f"{path}{key}.") for key, item in value.items())
        return {path + key for key in value}.union(*inner)
    return set()
