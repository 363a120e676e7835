"""Find the most probable sequence under a language model, and know how sure that is."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beamstar import classic as classic
    from beamstar import ctc as ctc
    from beamstar.analysis.diagnose import DiagnosedInput as DiagnosedInput
    from beamstar.analysis.diagnose import Diagnosis as Diagnosis
    from beamstar.analysis.diagnose import diagnose as diagnose
    from beamstar.analysis.tune import Trial as Trial
    from beamstar.analysis.tune import Tuning as Tuning
    from beamstar.analysis.tune import tune as tune
    from beamstar.auditing.api import Audit as Audit
    from beamstar.auditing.api import audit as audit
    from beamstar.auditing.records import AuditedDocument as AuditedDocument
    from beamstar.auditing.records import AuditSummary as AuditSummary
    from beamstar.drop_in.api import custom_generate as custom_generate
    from beamstar.drop_in.api import generate as generate
    from beamstar.errors import BeamstarError as BeamstarError
    from beamstar.errors import BeamstarWarning as BeamstarWarning
    from beamstar.models import load_model as load_model
    from beamstar.neural.scorer import NeuralScorer as NeuralScorer
    from beamstar.ngram.model import NgramModel as NgramModel
    from beamstar.ngram.model import WordScore as WordScore
    from beamstar.ngram.query.scores import ScoredBatch as ScoredBatch
    from beamstar.recovery.api import recover as recover
    from beamstar.recovery.api import recover_all as recover_all
    from beamstar.recovery.bag.length import LengthEstimator as LengthEstimator
    from beamstar.recovery.result import Ordering as Ordering
    from beamstar.recovery.result import Recovery as Recovery
    from beamstar.report.trace import Trace as Trace
    from beamstar.search.astar.search import astar_search as astar_search
    from beamstar.search.beam.search import beam_search as beam_search
    from beamstar.search.constraint_progress import ConstraintProgress as ConstraintProgress
    from beamstar.search.observer import Prefix as Prefix
    from beamstar.search.observer import Step as Step
    from beamstar.search.result import Hypothesis as Hypothesis
    from beamstar.search.result import Result as Result
    from beamstar.search.scorer import FunctionScorer as FunctionScorer
    from beamstar.search.scorer import Scorer as Scorer
    from beamstar.search.tokenizer import Tokenizer as Tokenizer
    from beamstar.search.tokenizer import WordTokenizer as WordTokenizer
    from beamstar.speech.transcribe import TranscriptCutShort as TranscriptCutShort
    from beamstar.speech.transcribe import transcribe as transcribe
    from beamstar.speech.transcript import Segment as Segment
    from beamstar.speech.transcript import Transcript as Transcript
    from beamstar.steering.boost import boost as boost
    from beamstar.steering.constrain import constrain as constrain
    from beamstar.steering.fuse import fuse as fuse
    from beamstar.steering.rank import Choice as Choice
    from beamstar.steering.rank import rank as rank
    from beamstar.steering.rules.base import Rule as Rule

__version__ = "0.1.0"

# Each public name and its module, which is imported on first use to keep start-up short.
_HOMES = {
    "Audit": "auditing.api",
    "AuditSummary": "auditing.records",
    "AuditedDocument": "auditing.records",
    "BeamstarError": "errors",
    "BeamstarWarning": "errors",
    "Choice": "steering.rank",
    "ConstraintProgress": "search.constraint_progress",
    "DiagnosedInput": "analysis.diagnose",
    "Diagnosis": "analysis.diagnose",
    "FunctionScorer": "search.scorer",
    "Hypothesis": "search.result",
    "LengthEstimator": "recovery.bag.length",
    "NeuralScorer": "neural.scorer",
    "NgramModel": "ngram.model",
    "Ordering": "recovery.result",
    "Prefix": "search.observer",
    "Recovery": "recovery.result",
    "Result": "search.result",
    "Rule": "steering.rules.base",
    "ScoredBatch": "ngram.query.scores",
    "Scorer": "search.scorer",
    "Segment": "speech.transcript",
    "Step": "search.observer",
    "Tokenizer": "search.tokenizer",
    "Trace": "report.trace",
    "Transcript": "speech.transcript",
    "TranscriptCutShort": "speech.transcribe",
    "Trial": "analysis.tune",
    "Tuning": "analysis.tune",
    "WordScore": "ngram.model",
    "WordTokenizer": "search.tokenizer",
    "astar_search": "search.astar.search",
    "audit": "auditing.api",
    "beam_search": "search.beam.search",
    "boost": "steering.boost",
    "constrain": "steering.constrain",
    "custom_generate": "drop_in.api",
    "diagnose": "analysis.diagnose",
    "fuse": "steering.fuse",
    "generate": "drop_in.api",
    "load_model": "models",
    "rank": "steering.rank",
    "recover": "recovery.api",
    "recover_all": "recovery.api",
    "transcribe": "speech.transcribe",
    "tune": "analysis.tune",
}
__all__ = list(_HOMES)


def _load(name: str) -> object:
    if name in ("classic", "ctc"):
        return import_module(f"beamstar.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'beamstar' has no attribute {name!r}")
    return getattr(import_module(f"beamstar.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__", "classic", "ctc"])
