"""From a Parakeet model's files to the fast engine, with no torch."""

from collections.abc import Mapping
from typing import cast

from huggingface_hub import metadata_load

from beamstar.errors import BeamstarError
from beamstar.neural.fast.config import Config, Unsupported
from beamstar.neural.fast.engine import default_threads
from beamstar.neural.fast.layers import Linear, parts_of
from beamstar.neural.fast.weights.memory import check_fits, too_large
from beamstar.neural.fast.weights.store import Mismatch, Weights
from beamstar.neural.hub.checkpoint import Checkpoint, warn_of_left_over
from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.hub.model import read_tokenizer
from beamstar.neural.settings import Settings
from beamstar.neural.text.tokenizer import HuggingFaceTokenizer
from beamstar.speech.audio import SAMPLE_RATE
from beamstar.speech.transducer.description import Parakeet, describe
from beamstar.speech.transducer.features import LogMel
from beamstar.speech.transducer.model import ParakeetCtc, Transducer
from beamstar.speech.transducer.network import AudioEncoder, TransducerNetwork


def load_parakeet(files: ModelFiles, settings: Settings) -> Transducer | ParakeetCtc:
    """Raises `Unsupported` for a config that the engine does not implement."""
    name, config = files.name, files.json("config.json")
    model = describe(config)
    check_fits(name, model, None, settings.int8)  # The weights are downloaded last.
    log_mel = _log_mel(files, model)
    if (pretrained := read_tokenizer(files, config)) is None:
        raise files.missing("tokenizer.json")
    tokenizer = HuggingFaceTokenizer(
        pretrained, model.vocab_size, continues_input=False, framing=range(model.vocab_size)
    )
    rounded = (
        parts_of((model.encoder.blocks, model.transducer), Linear) if settings.bfloat16 else ()
    )
    try:
        weights = Weights(model, Checkpoint(files), settings.int8, rounded)
    except Mismatch as mismatch:
        raise BeamstarError(
            f"{name}: cannot load the model: its weights do not fit its config.json: {mismatch}"
        ) from None
    check_fits(name, model, weights, settings.int8)
    warn_of_left_over(name, weights.left_over)
    threads = settings.threads or default_threads()
    try:
        encoder = AudioEncoder(model, log_mel, weights, threads, settings.bfloat16)
        if model.transducer is None:
            return ParakeetCtc(encoder, tokenizer, model.blank)
        network = TransducerNetwork(model.transducer, model.blank, weights, threads)
    except MemoryError:
        raise too_large(name, model, weights, settings.int8) from None
    finally:
        weights.release()
    transducer = Transducer(encoder, network, tokenizer)
    transducer.languages = _languages(files)
    return transducer


def _languages(files: ModelFiles) -> frozenset[str]:
    try:
        listed = (metadata_load(files.require("README.md")) or {})["language"]
        codes = [listed] if isinstance(listed, str) else listed
        return frozenset(code.split("-")[0] for code in codes)
    except Exception:  # A card is optional and free-form, and a model runs whatever it holds.
        return frozenset()


def _log_mel(files: ModelFiles, model: Parakeet) -> LogMel:
    nested = files.json("processor_config.json").get("feature_extractor")
    values = nested if isinstance(nested, dict) else files.json("preprocessor_config.json")
    config = Config(cast(Mapping[str, object], values))
    config.assume(preemphasis=0.97)
    config.expect(sampling_rate=SAMPLE_RATE, feature_size=model.encoder.bins)
    fft_size, window = config.size("n_fft", 512), config.size("win_length", 400)
    if window > fft_size:
        raise Unsupported(f"win_length={window} with n_fft={fft_size}")
    hop, preemphasis = config.size("hop_length", 160), config.get("preemphasis", 0.0)
    return LogMel(model.encoder.bins, hop, fft_size, window, preemphasis)
