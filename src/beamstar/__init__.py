"""Find the most probable sequence under a language model, and know how sure that is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beamstar.errors import BeamstarError as BeamstarError
    from beamstar.errors import BeamstarWarning as BeamstarWarning
    from beamstar.search.result import Hypothesis as Hypothesis
    from beamstar.search.result import Result as Result

__version__ = "0.1.0"

# Each public name and its module, which is imported on first use to keep start-up short.
_HOMES = {
    "BeamstarError": "errors",
    "BeamstarWarning": "errors",
    "FunctionScorer": "search.scorer",
    "NgramModel": "ngram.model",
    "Scorer": "search.scorer",
    "astar_search": "search.astar",
    "audit": "report.audit",
    "beam_search": "search.beam",
    "constrain": "search.constraints",
    "fuse": "search.fusion",
    "diagnose": "search.diagnosis",
    "tune": "search.tuning",
    "Step": "search.observe",
    "Trace": "report.trace",
    "LengthEstimator": "recovery.length",
    "recover_all": "recovery.api",
    "load_model": "models",
    "recover": "recovery.api",
    "Hypothesis": "search.result",
    "Result": "search.result",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "classic":
        return import_module("beamstar.classic")
    if name not in _HOMES:
        raise AttributeError(f"module 'beamstar' has no attribute {name!r}")
    return getattr(import_module(f"beamstar.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
