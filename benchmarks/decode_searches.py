"""What A* and required words do for t5-small's translations of news.

python benchmarks/decode_searches.py --data DIR astar|required
"""

import argparse
import random
import re

import decode_tasks as tasks
import sacrebleu

import beamstar


def astar(scorer, data):
    """How often beam search misses the proved best translation of a short line."""
    lines = [line for line in tasks.news(data) if len(line.split()) <= 8][:10]
    inputs = [tasks.TRANSLATE + line for line in lines]
    for alpha in (0, 0.7):
        options = {"alpha": alpha, "max_length": 32}
        exact = beamstar.astar_search(scorer, inputs, **options)
        proved = [(input, best) for input, best in zip(inputs, exact, strict=True) if best.optimal]
        expanded = sorted(result.expanded for result in exact)
        print(
            f"alpha {alpha}: {len(proved)} of {len(inputs)} proved, of which "
            f"{sum(not best.text for _, best in proved)} are empty; a median of "
            f"{expanded[len(expanded) // 2]} prefixes"
        )
        for width in (1, 4):
            results = beamstar.beam_search(
                scorer, [input for input, _ in proved], beam_width=width, **options
            )
            pairs = zip(results, proved, strict=True)
            missed = sum(
                r.hypotheses[0].tokens != best.hypotheses[0].tokens for r, (_, best) in pairs
            )
            print(f"  width {width} missed {missed}", flush=True)


def steered(scorer, data, lines):
    """Each line requires two words of its reference, drawn at random."""
    inputs, references = tasks.translation(data, lines).inputs, tasks.news(data, "de")[:lines]
    draw, words, encode = random.Random(0), {}, scorer.text_tokenizer.encode
    unknown = encode("Ł")[-1]
    for input, reference in zip(inputs, references, strict=True):
        choices = sorted({w for w in re.findall(r"\w+", reference) if unknown not in encode(w)})
        words[input] = draw.sample(choices, min(2, len(choices)))
    return inputs, references, words, beamstar.constrain(scorer, require=words.get)


def required(scorer, data):
    inputs, references, words, constrained = steered(scorer, data, 30)
    for name, each, width in (
        ("free", scorer, 4),
        *(("required", constrained, w) for w in (4, 10)),
    ):
        outputs = [result.text for result in beamstar.beam_search(each, inputs, beam_width=width)]
        pairs = zip(inputs, outputs, strict=True)
        held = sum(set(words[input]) <= set(re.findall(r"\w+", text)) for input, text in pairs)
        bleu = sacrebleu.corpus_bleu(outputs, [references]).score
        print(f"width {width}, {name}: BLEU {bleu:.1f}; {held} hold both", flush=True)


if __name__ == "__main__":
    measures = {function.__name__: function for function in (astar, required)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    measures[given.measure](
        beamstar.load_model(f"hf:{tasks.T5}", threads=given.threads), given.data
    )
