"""Tokenizers read from files, beside transformers': real ones, and small ones trained here."""

import json

import pytest
import sentencepiece
import tokenizers
import transformers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M_CODES
from transformers.models.mbart.tokenization_mbart import FAIRSEQ_LANGUAGE_CODES as MBART_CODES
from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as MBART50_CODES

from beamstar import BeamstarError
from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.hub.model import read_tokenizer

pytestmark = pytest.mark.slow

TEXTS = [
    "The house is small, isn't it? It's  1,234.50 dollars  56.",
    " A leading space, and a trailing one ",
    "Lines\nand\ttabs\r\n\n    indented",
    "café cafe\u0301 ﬁ Ｗ Łódź 日本語 🙂",
    ">>fra<< a code",
    "",
    " ",
]
CONVERSATIONS = [
    [{"role": "user", "content": "Hi <b>é</b>"}],
    [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " Hi "}],
    [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "It is "}],
]
TEMPLATE = """{{ bos_token }}{% set seen = namespace(count=0) %}
{% for message in messages %}
    {% if message.role == 'system' %}{% continue %}{% endif %}
    {% if message.role == 'tool' or tools is not none %}{{ raise_exception('no tools') }}{% endif %}
    {% generation %}{% set seen.count = seen.count + 1 %}{% endgeneration %}
    {% generation %}
[{{ seen.count }} {{ message.role | tojson }}] {{ message.content | trim }}{{ eos_token }}
    {% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}{{ {'year': strftime_now('%C'), 'é': '<'} | tojson }}{% endif %}"""


def check_same(name):
    files = ModelFiles(name)
    ours = read_tokenizer(files, files.json("config.json"))
    theirs = transformers.AutoTokenizer.from_pretrained(name.removeprefix("hf:"))
    assert set(ours.all_special_ids) == set(theirs.all_special_ids)
    assert ours.unk_token_id == theirs.unk_token_id
    assert hasattr(ours, "src_lang") == hasattr(theirs, "src_lang")
    assert flags_of(ours) == flags_of(theirs)
    every = [*range(len(theirs))]
    assert ours.convert_ids_to_tokens(every) == theirs.convert_ids_to_tokens(every)
    texts = [*TEXTS, *(f"a{token}b {token} c" for token in theirs.all_special_tokens[:7])]
    for side in ("text", "text_target"):
        for framed in (True, False):
            options = {side: texts, "add_special_tokens": framed}
            assert ours(**options).input_ids == theirs(**options).input_ids, options
    sequences = [*filter(None, theirs(texts).input_ids), every[:300], every[-300:]]
    for skip in (True, False):
        options = {"skip_special_tokens": skip, "clean_up_tokenization_spaces": False}
        assert ours.batch_decode(sequences, **options) == theirs.batch_decode(sequences, **options)
    assert bool(ours.chat_template) == bool(theirs.chat_template)
    for messages in CONVERSATIONS if theirs.chat_template else ():
        begun = messages[-1]["role"] == "assistant"
        options = {"add_generation_prompt": not begun, "continue_final_message": begun}
        prompts = (
            t.apply_chat_template(messages, tokenize=False, **options) for t in (ours, theirs)
        )
        assert next(prompts) == next(prompts)


def flags_of(tokenizer):
    added = tokenizer.added_tokens_decoder.items()
    return {token_id: (token.content, token.special) for token_id, token in added}


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilgpt2",
        "google-t5/t5-small",
        "google/flan-t5-small",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "EleutherAI/pythia-160m",
        "facebook/bart-large-cnn",
        "openai/whisper-tiny",
    ],
)
def test_real_tokenizers(name):
    try:
        ModelFiles(f"hf:{name}").require("tokenizer.json")
    except BeamstarError as error:
        if "Hugging Face Hub" not in str(error):
            raise
        pytest.skip(str(error))
    check_same(f"hf:{name}")


def write(folder, model_type, **settings):
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def trained(kind, special):
    """A tokenizer.json as older models have it, with steps that transformers now replaces."""
    if kind == "fallback":
        special = [*special, *(f"<0x{byte:02X}>" for byte in range(256))]
    if kind == "unigram":
        tokenizer = tokenizers.Tokenizer(models.Unigram())
        trainer = trainers.UnigramTrainer(special_tokens=special, unk_token="<unk>")
    else:
        options = {"unk_token": "<unk>", "fuse_unk": True} if kind != "bytes" else {}
        tokenizer = tokenizers.Tokenizer(models.BPE(byte_fallback=kind == "fallback", **options))
        alphabet = pre_tokenizers.ByteLevel.alphabet() if kind == "bytes" else []
        trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet)
    if kind == "bytes":
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.ByteLevel(),
            decoders.ByteLevel(),
        )
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer, tokenizer.decoder = normalizers.Sequence(steps), decoders.Metaspace()
    tokenizer.train_from_iterator(" ".join(TEXTS[:3]).split(" "), trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{special[0]} $A", special_tokens=[(special[0], 0)]
    )
    return tokenizer


FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
NAMED = {"bos_token": "<s>", "eos_token": {"__type": "AddedToken", "content": "</s>"}}
NLLB = {"additional_special_tokens": ["eng_Latn", "deu_Latn"], "tgt_lang": "deu_Latn"}


@pytest.mark.parametrize(
    ("model_type", "named", "kind", "special", "settings"),
    [
        ("llama", "Llama", "fallback", FAIRSEQ, {"chat_template": TEMPLATE}),
        ("llama", "Llama", "fallback", FAIRSEQ, {"legacy": True}),
        ("llama", "Llama", "fallback", FAIRSEQ, {"add_prefix_space": False}),
        ("llama", "Llama", "bytes", FAIRSEQ, NAMED),
        ("llama", "PreTrained", "bytes", FAIRSEQ, NAMED | {"add_bos_token": False}),
        ("gpt2", "GPT2", "bytes", ["<|endoftext|>"], {"split_special_tokens": True}),
        ("mistral", "Llama", "fallback", FAIRSEQ, NAMED),
        ("phi3", "Llama", "fallback", FAIRSEQ, NAMED),
        ("qwen2", "Llama", "bytes", ["<|endoftext|>"], {}),
        ("qwen3", "Qwen2", "bytes", ["<|endoftext|>"], {"additional_special_tokens": ["<|new|>"]}),
        ("gemma2", "Gemma", "fallback", ["<bos>", "<eos>", "<pad>", "<unk>"], {}),
        ("m2m_100", "Nllb", "bpe", [*FAIRSEQ, "eng_Latn", "deu_Latn"], NLLB),
        (
            "m2m_100",
            "Nllb",
            "bpe",
            [*FAIRSEQ, "eng_Latn", "deu_Latn"],
            NLLB | {"legacy_behaviour": True},
        ),
        ("mbart", "MBart", "unigram", FAIRSEQ + MBART_CODES, {"tgt_lang": "ro_RO"}),
        ("mbart", "MBart50", "unigram", FAIRSEQ + MBART50_CODES, {"src_lang": "de_DE"}),
    ],
)
def test_each_class_over_tokenizer_json(model_type, named, kind, special, settings, tmp_path):
    trained(kind, special).save(str(tmp_path / "tokenizer.json"))
    write(tmp_path, model_type, tokenizer_class=f"{named}TokenizerFast", **settings)
    check_same(str(tmp_path))


def test_a_tokenizers_dropout_is_left_out(tmp_path):
    tokenizer = trained("bytes", ["<|endoftext|>"])
    tokenizer.model.dropout = 0.5
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    write(tmp_path, "gpt2")
    check_same(str(tmp_path))


def test_a_sentencepiece_vocabulary_keeps_its_steps_under_a_byte_level_class(tmp_path):
    stored = trained("fallback", FAIRSEQ)
    stored.save(str(tmp_path / "tokenizer.json"))
    ours = read_tokenizer(ModelFiles(str(tmp_path)), {"model_type": "qwen2"})
    assert ours(TEXTS[0])["input_ids"] == stored.encode(TEXTS[0]).ids


def test_a_vocabulary_with_merges_and_a_template_file(tmp_path):
    trained("bytes", ["<|endoftext|>"]).model.save(str(tmp_path))
    write(tmp_path, "gpt2", chat_template="ignored")
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE, "utf-8")
    check_same(str(tmp_path))


def pieces(path, texts, **options):
    options |= {"hard_vocab_limit": False, "minloglevel": 2}
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts), model_writer=file, **options
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return model.id_to_piece([*range(3, len(model))])


def number(path, tokens):
    path.write_text(json.dumps({token: place for place, token in enumerate(dict.fromkeys(tokens))}))


BPE = {"model_type": "bpe", "byte_fallback": True, "user_defined_symbols": "small"}
GEMMA = {"bos_piece": "<bos>", "eos_piece": "<eos>", "pad_id": 3, "control_symbols": "<mask>"}


@pytest.mark.parametrize(
    ("model_type", "options", "settings"),
    [
        ("t5", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}, {"tokenizer_class": "T5"}),
        ("llama", BPE, {"tokenizer_class": "Llama", "add_bos_token": True}),
        ("llama", BPE, {"tokenizer_class": "Llama", "add_eos_token": True, "legacy": True}),
        ("llama", BPE, {"tokenizer_class": "Llama"}),
        ("gemma2", BPE | GEMMA, {"tokenizer_class": "Gemma", "add_bos_token": True}),
    ],
)
def test_a_lone_sentencepiece_model(model_type, options, settings, tmp_path):
    path = tmp_path / ("spiece.model" if model_type == "t5" else "tokenizer.model")
    pieces(path, TEXTS[:3], **options)
    named = {"tokenizer_class": f"{settings['tokenizer_class']}Tokenizer"}
    write(tmp_path, model_type, **settings | named)
    check_same(str(tmp_path))
    path.write_text("not a model")
    with pytest.raises(BeamstarError, match="is not a SentencePiece model"):
        check_same(str(tmp_path))


@pytest.mark.parametrize("saved", [False, True])
def test_byt5(saved, tmp_path):
    write(tmp_path, "t5", tokenizer_class="ByT5Tokenizer")
    if saved:
        transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    check_same(str(tmp_path))


def test_marian(tmp_path):
    source = pieces(tmp_path / "source.spm", TEXTS[:2])
    target = pieces(tmp_path / "target.spm", TEXTS[1:4])
    number(tmp_path / "vocab.json", ["</s>", "<unk>", ">>fra<<", *source, *target, "<pad>"])
    write(tmp_path, "marian", source_lang="en", target_lang="fr")
    check_same(str(tmp_path))
    size = len(json.loads((tmp_path / "vocab.json").read_text()))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"dollars": size}))
    check_same(str(tmp_path))


def test_m2m100(tmp_path):
    number(
        tmp_path / "vocab.json", FAIRSEQ[:4] + pieces(tmp_path / "sentencepiece.bpe.model", TEXTS)
    )
    codes = [f"__{code}__" for code in M2M_CODES["m2m100"]]
    write(tmp_path, "m2m_100", additional_special_tokens=codes, tgt_lang="de")
    check_same(str(tmp_path))


def test_mbart50_from_its_sentencepiece_model(tmp_path):
    """transformers needs protobuf for this, so the ids are checked by fairseq's rule."""
    path = tmp_path / "sentencepiece.bpe.model"
    count = len(pieces(path, TEXTS))
    write(
        tmp_path,
        "mbart",
        tokenizer_class="MBart50Tokenizer",
        additional_special_tokens=MBART50_CODES,
    )
    ours = read_tokenizer(ModelFiles(str(tmp_path)), {"model_type": "mbart"})
    plain = sentencepiece.SentencePieceProcessor(model_file=str(path)).encode("The house")
    ids = ours("The house").input_ids
    assert ids == [4 + count + MBART50_CODES.index("en_XX"), *(each + 1 for each in plain), 2]
    assert ours.decode(ids, skip_special_tokens=True) == "The house"
