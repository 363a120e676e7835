"""The inputs that the decoding benchmarks share, and transformers' `generate` run on them."""

from dataclasses import dataclass
from pathlib import Path

import beamstar
from beamstar.io.files import read_lines

T5, GPT2 = "google-t5/t5-small", "distilbert/distilgpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRANSLATE = "translate English to German: "
ALPHA = 0.7


@dataclass(frozen=True)
class Task:
    model: str
    inputs: list[str]
    max_length: int


def news(data, language="en"):
    return list(read_lines(Path(data) / "translation" / f"news.{language}.txt"))


def translation(data, lines, model=T5):
    prefix = TRANSLATE if "t5" in model else ""
    return Task(model, [prefix + line for line in news(data)[:lines]], 128)


def openings(data, lines, model=GPT2):
    """The first twelve words of news lines, to be continued."""
    return Task(model, [" ".join(line.split()[:12]) for line in news(data)[::7][:lines]], 32)


def long_prompts(data, count, model=GPT2):
    """Runs of 200 tokens of news, to be continued."""
    from transformers import AutoTokenizer

    tokenizer, lines = AutoTokenizer.from_pretrained(model), news(data)
    runs = (" ".join(lines[40 * i : 40 * i + 20]) for i in range(count))
    return Task(model, [tokenizer.decode(tokenizer(run).input_ids[:200]) for run in runs], 32)


def load(name, **options):
    """A model in float32, and its tokenizer."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if not seq2seq:
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    return kind.from_pretrained(name, dtype=torch.float32, **options).eval(), tokenizer


def generate(model, tokenizer, task, width, batch_size, *, sort=False):
    """The best output's ids for each input, with the end token and without the prompt."""
    order = list(range(len(task.inputs)))
    if sort:
        order.sort(key=lambda i: len(task.inputs[i]))
    outputs = [None] * len(order)
    for first in range(0, len(order), batch_size):
        batch = order[first : first + batch_size]
        encoded = tokenizer([task.inputs[i] for i in batch], return_tensors="pt", padding=True)
        rows = model.generate(
            **encoded,
            num_beams=width,
            length_penalty=ALPHA,
            max_new_tokens=task.max_length,
            early_stopping=False,
            do_sample=False,
        )
        skip = 1 if model.config.is_encoder_decoder else encoded.input_ids.shape[1]
        end = tokenizer.eos_token_id
        for i, row in zip(batch, rows[:, skip:].tolist(), strict=True):
            outputs[i] = row[: row.index(end) + 1] if end in row else row
    return outputs


def search(scorer, task, width, batch_size, stop="transformers"):
    """The same, from beamstar."""
    options = {"beam_width": width, "batch_size": batch_size, "max_length": task.max_length}
    results = beamstar.beam_search(scorer, task.inputs, alpha=ALPHA, stop=stop, **options)
    return [list(result.hypotheses[0].tokens) for result in results]
