"""Paragraphs and glossaries, with t5-small's translations of news.

python benchmarks/decode_documents.py --data DIR paragraphs|glossary [--first 0] [--count N]
"""

import argparse
import re
from functools import partial
from itertools import cycle

import decode_tasks as tasks
import sacrebleu

import beamstar
from beamstar.cli.decode_lines import decode_lines, split_lines
from beamstar.documents.glossary import Glossary, with_glossary
from beamstar.documents.sentences import SourceReader
from beamstar.search.options import BeamOptions

LINES_A_PARAGRAPH = 4
TARGETS = [
    "Polizeibehörde",
    "Bundesanstalt",
    "Kühlschrank",
    "Fachkraft",
    "Vorstandsetage",
    "Einwohnerschaft",
    "Rechenanlage",
    "Verwaltungsakt",
    "Kundenkonto",
    "Zahlungsmittel",
]
"""Words that no reference has."""


def decode(scorer, texts, split, model):
    """As `beamstar decode` does."""
    inputs, read = [tasks.TRANSLATE + text for text in texts], SourceReader(model, tasks.TRANSLATE)
    lines = split_lines(inputs, read, split, None)
    return [each.result for each in decode_lines(scorer, lines, BeamOptions())]


def paragraphs(model, sources, references):
    def grouped(lines):
        starts = range(0, len(lines), LINES_A_PARAGRAPH)
        return [" ".join(lines[start : start + LINES_A_PARAGRAPH]) for start in starts]

    run = partial(decode, model, model=model)
    for name, outputs in (
        ("a sentence a line", grouped([result.text for result in run(sources, "none")])),
        ("a paragraph a line", [result.text for result in run(grouped(sources), "auto")]),
    ):
        bleu = sacrebleu.corpus_bleu(outputs, [grouped(references)]).score
        print(f"{name}: BLEU {bleu:.1f}, {len(' '.join(outputs).split())} words", flush=True)


def glossary(model, sources, references):
    """Each line's longest word is a term. An output is cut short if it is unfinished, or has under
    three quarters of the characters that it has without the glossary."""
    longest = [max(re.findall(r"\w+", source), key=len) for source in sources]
    terms = Glossary(zip(dict.fromkeys(longest), cycle(TARGETS)))
    assert not any(target in reference for target in TARGETS for reference in references)
    scorer = with_glossary(model, terms, SourceReader(model, tasks.TRANSLATE))
    free, held = (decode(each, sources, "auto", model) for each in (model, scorer))
    cut = missing = required = 0
    for source, before, after in zip(sources, free, held, strict=True):
        sets = terms.targets_in(source, "en")
        required += len(sets)
        missing += sum(not any(target in after.text for target in each) for each in sets)
        if not after.hypotheses[0].finished or len(after.text) < 0.75 * len(before.text):
            cut += 1
            print(f"  {source}\n  {before.text}\n  {after.text}\n")
    bleus = [sacrebleu.corpus_bleu([r.text for r in rs], [references]).score for rs in (free, held)]
    print(
        f"{cut} of {len(sources)} cut short; {missing} of {required} terms missing; "
        f"BLEU {bleus[0]:.1f} without the glossary, and {bleus[1]:.1f} with it"
    )


if __name__ == "__main__":
    measures = {"paragraphs": (paragraphs, 30 * LINES_A_PARAGRAPH), "glossary": (glossary, 200)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--first", type=int, default=0, help="The first news line.")
    parser.add_argument("--count", type=int, help="The number of news lines.")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    measure, count = measures[given.measure]
    chosen = slice(given.first, given.first + (given.count or count))
    measure(
        beamstar.load_model(f"hf:{tasks.T5}", threads=given.threads),
        *(tasks.news(given.data, side)[chosen] for side in ("en", "de")),
    )
