"""A lone SentencePiece model of T5, Llama or Gemma, as the tokenizer.json that it stands for."""

from tokenizers import AddedToken, Tokenizer, models, normalizers, processors

from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.hub.tokenizer import TokenizerSettings

_FILES = {"T5": "spiece.model", "Llama": "tokenizer.model", "Gemma": "tokenizer.model"}
_CONTROL, _USER_DEFINED = 3, 4  # types of pieces


def converted(files: ModelFiles, settings: TokenizerSettings, kind: str) -> Tokenizer | None:
    """None if the model has no such file. `kind` is a key of `RECIPES`."""
    if kind not in _FILES or not (path := files.find(_FILES[kind])):
        return None
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    try:
        model = ModelProto.FromString(path.read_bytes())
    except DecodeError:
        model = ModelProto()
    if not model.pieces:
        raise files.damaged(_FILES[kind], "is not a SentencePiece model")
    if kind == "T5":
        sentinels = [f"<extra_id_{n}>" for n in reversed(range(settings.get("extra_ids", 100)))]
        scored = [(each.piece, each.score) for each in model.pieces] + [(s, 0.0) for s in sentinels]
        tokenizer = Tokenizer(models.Unigram(scored, model.trainer_spec.unk_id))
        if character_map := model.normalizer_spec.precompiled_charsmap:
            tokenizer.normalizer = normalizers.Precompiled(character_map)
    else:
        ids = {each.piece: token_id for token_id, each in enumerate(model.pieces)}
        options = {"fuse_unk": True, "byte_fallback": True}
        unknown = model.pieces[model.trainer_spec.unk_id].piece
        tokenizer = Tokenizer(models.BPE(ids, _merges(ids), unk_token=unknown, **options))
        tokenizer.post_processor = _framing(settings, tokenizer, kind)
    whole = (_CONTROL,) if kind == "T5" else (_CONTROL, _USER_DEFINED)
    kept = [each for each in model.pieces if each.type in whole]
    tokenizer.add_tokens(
        [AddedToken(each.piece, normalized=False, special=each.type == _CONTROL) for each in kept]
    )
    if kind != "T5":
        settings.assume(additional_special_tokens=[each.piece for each in kept])
    return tokenizer


def _merges(ids: dict[str, int]) -> list[tuple[str, str]]:
    """Every way to make a piece from two others. BPE numbers its pieces as it learns them."""
    cuts = ((piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece)))
    return [(left, right) for left, right in cuts if left in ids and right in ids]


def _framing(
    settings: TokenizerSettings, tokenizer: Tokenizer, kind: str
) -> processors.PostProcessor:
    """Only the settings say whether special tokens go around a text."""
    bos, eos = ("<bos>", "<eos>") if kind == "Gemma" else ("<s>", "</s>")
    settings.assume(bos_token=bos, eos_token=eos)
    before, after = (
        [settings.named_tokens[f"{role}_token"].content] * settings.get(f"add_{role}_token", False)
        for role in ("bos", "eos")
    )
    numbered = [(token, tokenizer.token_to_id(token)) for token in before + after]
    return processors.TemplateProcessing([*before, "$A", *after], special_tokens=numbered)
