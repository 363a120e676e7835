"""Checks of options. Every entry point uses these, so a bad option fails in one way everywhere."""

import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import ParamSpec, Self, TypeVar

from beamstar.errors import BeamstarError, UnknownOptionError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


def check_whole(name: str, value: object, least: int, most: float = math.inf) -> int:
    """Refuse all but a whole number from `least` to `most`. True is not a number."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"from {least:,} up" if most == math.inf else f"from {least:,} to {most:,}"
        raise BeamstarError(f"{name} must be a whole number {span}, not {value!r:.60}")
    return int(value)


def check_number(
    name: str, value: object, least: float = -math.inf, most: float = math.inf
) -> float:
    """Refuse all but a finite number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise BeamstarError(f"{name} must be a finite number, not {value!r:.60}")
    if not least <= float(value) <= most:
        span = f"at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
        raise BeamstarError(f"{name} must be {span}, not {value!r}")
    return float(value)


def check_positive(name: str, value: object, most: float = math.inf) -> float:
    """Refuse all but a number above 0 and at most `most`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        span = "above 0" if most == math.inf else f"above 0 and at most {most:,}"
        raise BeamstarError(f"{name} must be a number {span}, not {value!r:.60}")
    return float(value)


def check_flag(name: str, value: object) -> None:
    """Refuse all but True and False, or 1 and 0: the text "false" would count as true."""
    if isinstance(value, Collection) or value not in (True, False, None):
        raise BeamstarError(f"{name} must be True or False, not {value!r:.60}")


def check_callable(name: str, value: object) -> None:
    """Refuse all but a function, or None."""
    if value is not None and not callable(value):
        raise BeamstarError(f"{name} must be a function, not {value!r:.60}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse all but one of `choices`, which `typing.get_args` gives for a `Literal`."""
    if not isinstance(value, str) or value not in choices:
        raise BeamstarError(
            f"{name} must be one of {', '.join(choices)}, not {value!r:.60}"
            + suggestion(str(value), choices)
        )


def check_many(name: str, value: object) -> None:
    """Refuse a lone string where many items are meant: each character would be one."""
    if isinstance(value, str | bytes):
        raise BeamstarError(
            f"{name} must be a list, not one string; for one, write [{value!r:.40}]"
        )
    if not isinstance(value, Iterable) and not hasattr(value, "__getitem__"):
        raise BeamstarError(f"{name} must be a list, not {value!r:.60}")


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse an unknown option, and suggest the nearest known one."""
    for name in given:
        if name not in known:
            advice = suggestion(name, known) or f"; the options are {', '.join(known)}"
            raise UnknownOptionError(f"unknown option {name}{advice}")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message that names what was probably meant, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, known, n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def checks_names(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Make a public function refuse a misspelt keyword through `check_names`."""
    known = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        check_names(keywords, known)
        return function(*arguments, **keywords)

    return checked


@dataclass(frozen=True, kw_only=True)
class Checked:
    """A group of options that are passed together, and checked in `__post_init__`.

    A default is written once, on the field. A public function repeats the name and the type, so
    that editors can check a call:

        @checks_names
        def search(scorer: Scorer, *, width: int = SearchOptions.width) -> Result:
            options = SearchOptions.among(locals())
    """

    @classmethod
    def of(cls, settings: Mapping[str, object]) -> Self:
        """Options from keyword arguments. An unknown one is an error, never ignored."""
        check_names(settings, [field.name for field in fields(cls)])
        return cls.among(settings)

    @classmethod
    def among(cls, arguments: Mapping[str, object]) -> Self:
        """Options from those of a function's `arguments` that are fields."""
        given = (field.name for field in fields(cls) if field.name in arguments)
        return cls(**{name: _as_python_scalar(arguments[name]) for name in given})


def _as_python_scalar(value: object) -> object:
    """NumPy's scalars lack methods of Python's, overflow, and compile a kernel for each type."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return value.item()
    return value
