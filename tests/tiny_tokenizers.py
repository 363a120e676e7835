"""Small tokenizers of each kind, trained on the spot, and tiny models that fit them."""

import io
import json
from functools import cache

import sentencepiece
import tokenizers
import transformers as tf
from tiny_models import tiny

CORPUS = [
    "The review is Positive, and the other review is Negative.",
    "Positive things (like a café) are good; they say so, too.",
    "Negative or neutral? The user asks, and the assistant answers.",
] * 5
CHATML = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_SENTENCEPIECE_SPLITTER = tokenizers.pre_tokenizers.Sequence(  # No piece has letters and marks.
    [
        tokenizers.pre_tokenizers.Metaspace(),
        tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"▁?[^\w▁]"), "isolated"),
    ]
)


def _trained_bpe(pre_tokenizer, **options):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=400, show_progress=False, **options)
    backend.train_from_iterator(CORPUS, trainer)
    model = json.loads(backend.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def byte_level(**options):
    """As GPT-2's and SmolLM2's."""
    splitter = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    special = ["<|endoftext|>", "<|start|>", "<|end|>"]
    trained = _trained_bpe(splitter, initial_alphabet=splitter.alphabet(), special_tokens=special)
    return tf.GPT2Tokenizer(**trained, extra_special_tokens=special[1:], **options)


def llama(**options):
    """SentencePiece's BPE, which falls back to bytes."""
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trained = _trained_bpe(_SENTENCEPIECE_SPLITTER, special_tokens=special)
    return tf.LlamaTokenizer(**trained, add_bos_token=True, **options)


def multilingual(kind, **options):
    """NLLB's or mBART's."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trained = _trained_bpe(_SENTENCEPIECE_SPLITTER, special_tokens=special)
    if kind is tf.NllbTokenizer:
        return kind(**trained, **options)
    return kind(vocab=[(name, -1.0) for name in trained["vocab"]], **options)


@cache
def _sentencepiece_model():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, vocab_size=50, minloglevel=2
    )
    return model.getvalue()


def m2m100(folder, **options):
    processor = sentencepiece.SentencePieceProcessor(model_proto=_sentencepiece_model())
    names = ["<s>", "<pad>", "</s>", "<unk>", *map(processor.id_to_piece, range(3, 50))]
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(names)}))
    (folder / "spm.model").write_bytes(_sentencepiece_model())
    return tf.M2M100Tokenizer(folder / "vocab.json", str(folder / "spm.model"), **options)


def model_for(tokenizer, name="gpt2", **changes):
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos")}
    size = max([len(tokenizer), *getattr(tokenizer, "lang_code_to_id", {}).values()]) + 1
    return tiny(
        name, **ids | {"vocab_size": size, "pad_token_id": tokenizer.pad_token_id} | changes
    )
