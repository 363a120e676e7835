"""Multilingual translation models, which take each language as a special token.

NLLB        eng_Latn Hello </s>    →    </s> deu_Latn Hallo
M2M100      __en__ Hello </s>      →    </s> __de__ Hallo
mBART-50    en_XX Hello </s>       →    </s> de_DE Hallo
mBART       Hello </s> en_XX       →    de_DE Hallo
"""

import re
import warnings

from beamstar._support.options import suggestion
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer

_LANGUAGE_TOKEN = re.compile(
    r"__[a-z]{2,3}(_[A-Za-z]+)?__|[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}"
)
_TRANSLATION_MODELS = ("fsmt", "m2m_100", "marian", "nllb-moe")


class Languages:
    """The source and target languages of one Scorer. The tokenizer is never changed."""

    def __init__(
        self, info: ModelInfo, tokenizer: PretrainedTokenizer | None, settings: Settings
    ) -> None:
        self._ids = _language_ids(tokenizer) if tokenizer and info.is_encoder_decoder else {}
        self._tokens = frozenset(self._ids.values())
        self.are_tokens = bool(self._ids)
        source, target = settings.source_language, settings.target_language
        self._source = self._id("source_language", source) if source else None
        own = getattr(tokenizer, "src_lang", None) or getattr(tokenizer, "source_lang", None)
        self.source: str = source or own or ""
        """The code of the input's language, if it is known."""
        self.translates = info.model_type in _TRANSLATION_MODELS
        """An mBART may also summarise: it translates if its target is not its source."""
        self.generation_config: dict[str, object] = {}
        """What to change in the model's generation config, for the target language."""
        if tokenizer is None or not self._ids:
            if target:
                self._id("target_language", target)
            return
        ends_with_language = tokenizer("").input_ids[-1] in self._tokens
        starts_decoder = ends_with_language and info.model_type == "mbart"
        key = "decoder_start_token_id" if starts_decoder else "forced_bos_token_id"
        source_id = self._source or self._ids.get(self.source)
        if not target and (configured := info.generation_config.get(key)) in self._tokens:
            self.translates |= configured != source_id
        elif target := target or getattr(tokenizer, "tgt_lang", None):
            self.generation_config[key] = self._id("target_language", target)
            self.translates |= self.generation_config[key] != source_id
        else:
            warnings.warn(
                f"this model writes {len(self._ids)} languages, and will choose one itself: set "
                f"target_language (--target-language) to a code such as {self._examples()}",
                BeamstarWarning,
                stacklevel=2,
            )

    def mark_source(self, tokens: list[int]) -> list[int]:
        """A text's tokens, with the source language in place of the one that the tokenizer put."""
        if self._source is None:
            return tokens
        if tokens[0] in self._tokens:
            return [self._source, *tokens[1:]]
        return [*(tokens[:-1] if tokens[-1] in self._tokens else tokens), self._source]

    def _id(self, option: str, code: str) -> int:
        if not self._ids:
            raise BeamstarError(
                f"{option} is for models whose tokenizer has language tokens, such as NLLB, M2M100 "
                "and mBART"
            )
        if code.strip("_") in self._ids:
            return self._ids[code.strip("_")]
        longer = [known for known in self._ids if known.startswith(f"{code}_")]
        if len(longer) == 1:  # "de" for "de_DE"
            return self._ids[longer[0]]
        if longer := longer or [known for known in self._ids if known.startswith(code)]:
            advice = f"; did you mean {' or '.join(longer[:4])}?"
        else:
            advice = suggestion(code, self._ids) or f"; its codes look like {self._examples()}"
        raise BeamstarError(f"{option}: the model has no language {code!r}{advice}")

    def _examples(self) -> str:
        german = [code for code in self._ids if code.startswith("de")]
        return (german or list(self._ids))[0]


def _language_ids(tokenizer: PretrainedTokenizer) -> dict[str, int]:
    if not hasattr(tokenizer, "src_lang"):
        return {}
    tokens = sorted({*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder})
    named = zip(tokenizer.convert_ids_to_tokens(tokens), tokens, strict=True)
    found = {
        name.strip("_"): token for name, token in named if name and _LANGUAGE_TOKEN.fullmatch(name)
    }
    return getattr(tokenizer, "lang_code_to_id", None) or found
