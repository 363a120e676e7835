"""transformers' `Wav2Vec2ProcessorWithLM`, whose own version accepts only pyctcdecode's decoder."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Self, TypedDict, Unpack, cast

from numpy.typing import ArrayLike

from beamstar._support.options import check_whole
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.speech.ctc.language_model import LanguageModel, MultiLanguageModel
from beamstar.speech.ctc.pyctcdecode import BeamSearchDecoderCTC

if TYPE_CHECKING:
    from transformers import FeatureExtractionMixin, PreTrainedTokenizerBase

_WEIGHTS = ("alpha", "beta", "unk_score_offset", "lm_score_boundary")
_DOWNLOADING = ("cache_dir", "force_download", "local_files_only", "revision", "token")


class _DecodingOptions(TypedDict, total=False):
    """None is the decoder's default. The four weights stay set for later calls."""

    beam_width: int | None
    beam_prune_logp: float | None
    token_min_logp: float | None
    hotwords: Iterable[str] | None
    hotword_weight: float | None
    alpha: float | None
    beta: float | None
    unk_score_offset: float | None
    lm_score_boundary: bool | None


@dataclass(frozen=True)
class ProcessorOutput:
    """Each field is in a list for a batch, and in a list again if `n_best` is above 1."""

    text: object
    logit_score: object
    lm_score: object
    word_offsets: object

    def __getitem__(self, key: str | int) -> object:
        return vars(self)[key] if isinstance(key, str) else astuple(self)[key]


class Wav2Vec2ProcessorWithLM:
    """Stands in for transformers' class of this name. It needs the `neural` extra.

    Args:
        feature_extractor: Turns audio into the model's inputs.
        tokenizer: Turns text into label ids.
        decoder: Turns the model's logits into text.
    """

    def __init__(
        self,
        feature_extractor: "FeatureExtractionMixin",
        tokenizer: "PreTrainedTokenizerBase",
        decoder: BeamSearchDecoderCTC,
    ) -> None:
        from transformers import Wav2Vec2Processor

        if not isinstance(decoder, BeamSearchDecoderCTC):
            raise BeamstarError("the decoder must be one that beamstar.ctc.build_ctcdecoder gave")
        self.feature_extractor, self.tokenizer, self.decoder = feature_extractor, tokenizer, decoder
        self._plain = Wav2Vec2Processor(feature_extractor, tokenizer)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: FilePath, **options: object) -> Self:
        """Open a folder, or a repository on the Hub, that has a `language_model` folder.

        Args:
            pretrained_model_name_or_path: The folder, or the repository's name.
            options: Those of transformers; `unigram_encoding`; and `alpha`, `beta`,
                `unk_score_offset` and `score_boundary`, which replace the saved ones.
        """
        from transformers import AutoFeatureExtractor, AutoTokenizer

        name = os.fspath(pretrained_model_name_or_path)
        weights = [options.pop(each.removeprefix("lm_"), None) for each in _WEIGHTS]
        encoding = cast(str | None, options.pop("unigram_encoding", None))
        if os.path.isdir(name):
            decoder = BeamSearchDecoderCTC.load_from_dir(name, encoding)
        else:
            downloading = {key: options[key] for key in _DOWNLOADING if key in options}
            decoder = BeamSearchDecoderCTC.load_from_hf_hub(name, **downloading)  # type: ignore[arg-type]
        decoder.reset_params(*weights)  # type: ignore[arg-type]
        options = {"trust_remote_code": False, **options}
        return cls(
            AutoFeatureExtractor.from_pretrained(name, **options),  # type: ignore[arg-type]
            AutoTokenizer.from_pretrained(name, **options),
            decoder,
        )

    def save_pretrained(self, save_directory: FilePath) -> None:
        """Write the three parts to a folder, as transformers does."""
        self.decoder.save_to_dir(save_directory)
        self.feature_extractor.save_pretrained(os.fspath(save_directory))
        self.tokenizer.save_pretrained(os.fspath(save_directory))

    @property
    def language_model(self) -> LanguageModel | MultiLanguageModel | None:
        """The decoder's."""
        return self.decoder._language_model

    def __call__(self, *audio: object, **options: object) -> Mapping[str, object]:
        """The model's inputs, as `Wav2Vec2Processor` makes them."""
        return self._plain(*audio, **options)

    def pad(self, *inputs: object, **options: object) -> Mapping[str, object]:
        """A padded batch, as `Wav2Vec2Processor` makes it."""
        return self._plain.pad(*inputs, **options)

    def batch_decode(
        self,
        logits: Iterable[ArrayLike],
        pool: object = None,
        num_processes: int | None = None,
        *,
        output_word_offsets: bool = False,
        n_best: int = 1,
        **options: Unpack[_DecodingOptions],
    ) -> ProcessorOutput:
        """The `text`, `logit_score`, `lm_score` and `word_offsets` of each matrix of a batch.

        Args:
            logits: [batch, frames, labels]. Rows of -100 at a matrix's end are padding.
            pool: Not used: a batch runs on threads.
            num_processes: Not used.
            output_word_offsets: Whether to give each word's frames.
            n_best: The number of texts for each matrix.
            options: Those of the decoder's `decode` and `reset_params`.
        """
        check_whole("n_best", n_best, 1)
        given = {name: value for name, value in options.items() if value is not None}
        self.decoder.reset_params(*(given.pop(name, None) for name in _WEIGHTS))  # type: ignore[arg-type]
        columns: list[list[object]] = [[], [], [], []]
        for beams in self.decoder.decode_beams_batch(None, logits, **given):  # type: ignore[arg-type]
            texts, timed, logit_scores, lm_scores = zip(*beams[:n_best], strict=True)
            offsets = [
                [{"word": word, "start_offset": a, "end_offset": b} for word, (a, b) in words]
                for words in timed
            ]
            for column, best in zip(
                columns, (texts, logit_scores, lm_scores, offsets), strict=True
            ):
                column.append(best[0] if n_best == 1 else list(best))
        return ProcessorOutput(*columns[:3], columns[3] if output_word_offsets else None)  # type: ignore[call-arg]

    def decode(
        self,
        logits: ArrayLike,
        *,
        output_word_offsets: bool = False,
        n_best: int = 1,
        **options: Unpack[_DecodingOptions],
    ) -> ProcessorOutput:
        """`batch_decode` for one [frames, labels] matrix."""
        batch = self.batch_decode(
            [logits], output_word_offsets=output_word_offsets, n_best=n_best, **options
        )
        return ProcessorOutput(*(column and column[0] for column in astuple(batch)))
