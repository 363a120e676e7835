"""Splitting a text into the sentences that a model translates one by one, and joining the results.

A translation model is trained on single sentences. Given a paragraph, it ends after one or two.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import regex

from beamstar.neural.scorer import NeuralScorer
from beamstar.search.result import Hypothesis, Result
from beamstar.search.scorer import Scorer
from beamstar.steering.wrapper import Wrapper

Split: TypeAlias = Literal["auto", "sentences", "none"]

_TRANSLATION_PROMPT = regex.compile(
    r"(?i)\s*(?:translate (?:from )?(?:(\w+) )?(?:in)?to [\w ]{1,30}:"  # T5
    r"|<2[\w-]+>|>>\w+<<)\s*"  # MADLAD, and Marian with several targets
)
_QUOTE = regex.compile(r"[\p{Quotation_Mark}\p{Cs}]")  # A lone surrogate is hidden with them.
_BRACKETED = regex.compile(
    r"[\s\p{Quotation_Mark}]*+(?P<group>\p{Ps}(?:[^\p{Ps}\p{Pe}]|(?&group))*+\p{Pe})"
)
_OPENING = regex.compile(r"(?:«\s*|(?<=\s)\S|[\p{Ps}“‘](?!\s))\S*\Z")
_USUAL_LANGUAGE = "en"


class Source(NamedTuple):
    """An input, taken apart."""

    prompt: str
    text: str
    language: str
    """That of `text`, as a two-letter code if it has one. English, unless the model knows it."""
    is_translation: bool

    def sentences(self) -> list[str]:
        """Together they are the text, less any space at its start. A line break ends a sentence."""
        sentences: list[str] = []
        for line in self.text.lstrip().splitlines(keepends=True):
            if line.strip():
                starts = [0, *_sentence_starts(line, self.language), len(line)]
                sentences += [line[start:stop] for start, stop in pairwise(starts)]
            else:
                sentences[-1] += line
        return sentences


def _sentence_starts(line: str, language: str) -> list[int]:
    """Where each sentence but the first starts.

    The splitter does not see quotation marks: it would keep a long quotation whole, and it cannot
    tell which straight mark opens one. Nor does it see brackets that open a sentence, with which it
    would keep both the sentences inside and the one after them.
    """
    hidden, starts = {found.start() for found in _QUOTE.finditer(line)}, {0}
    while True:
        starts.update(_starts_without(hidden, line, language))
        groups = filter(None, (_BRACKETED.match(line, start) for start in starts))
        brackets = {place for found in groups for place in (found.start("group"), found.end() - 1)}
        if brackets <= hidden:
            return sorted(starts)[1:]
        hidden |= brackets


def _starts_without(hidden: set[int], line: str, language: str) -> Iterator[int]:
    """The starts that the splitter finds, if it does not see the characters at some places."""
    from sentencex import get_sentence_boundaries

    places = [place for place in range(len(line)) if place not in hidden]
    # It crashes on some spaces that are not ASCII, such as a no-break space before a full stop.
    bare = "".join(" " if line[place].isspace() else line[place] for place in places)
    for sentence in get_sentence_boundaries(language, bare):
        text, first = sentence["text"], sentence["start_index"]
        if text.strip() and (before := len(bare[:first].rstrip())):
            # Between the two sentences stand only marks and space. Those before the space close.
            start, stop = places[before - 1] + 1, places[first + len(text) - len(text.lstrip())]
            opening = _OPENING.search(line, start, stop)
            if opening:
                yield opening.start()
            elif not (line[stop].islower() and line[start:stop].strip()):  # "Why?" she asked.
                yield stop


class SourceReader:
    """Tells the prompt from the text in the inputs of one model, which all start with `prompt`."""

    def __init__(self, scorer: Scorer, prompt: str) -> None:
        while isinstance(scorer, Wrapper):
            scorer = scorer.inner
        self._prompt, self._translates, self._has_prompts, self._language = prompt, False, False, ""
        if isinstance(scorer, NeuralScorer):
            self._translates, self._language = scorer.languages.translates, scorer.languages.source
            self._has_prompts = self._translates or "t5" in scorer.info.model_type

    def __call__(self, input: str) -> Source:
        task = _TRANSLATION_PROMPT.match(input) if self._has_prompts else None
        cut = max(len(self._prompt), task.end() if task else 0)
        language = (task and task[1]) or self._language
        language = _two_letters(language) if language else _USUAL_LANGUAGE
        return Source(input[:cut], input[cut:], language, self._translates or task is not None)


@cache
def _two_letters(language: str) -> str:
    """`de` for `German`, `deu_Latn` or `de_DE`."""
    from iso639 import Lang, is_language

    name = language.partition("_")[0]
    name = name.capitalize() if len(name) > 3 else name
    if not is_language(name):
        return _USUAL_LANGUAGE
    found = Lang(name)
    return found.pt1 or (found.macro() or found).pt1 or name


def joined(results: Sequence[Result], sentences: Sequence[str], n_best: int) -> Result:
    """The result for a text, from those of its sentences. Their scores and bounds add up.

    `optimal` means that the output of each sentence is proved best.
    """
    hypotheses = results[0].hypotheses
    for before, result in zip(sentences, results[1:], strict=False):
        pairs = (_chained(a, before, b) for a in hypotheses for b in result.hypotheses)
        hypotheses = sorted(pairs, key=lambda each: (not each.finished, -each.score))[:n_best]
    bounds = [result.bound for result in results if result.bound is not None]
    # The stop reason is that of the sentence that went worst.
    worst = min(results, key=_success)
    return replace(
        worst,
        hypotheses=hypotheses,
        optimal=all(result.optimal for result in results),
        proved_ranks=min(result.proved_ranks for result in results),
        bound=sum(bounds) if len(bounds) == len(results) else None,
        expanded=sum(result.expanded for result in results),
        seconds=max(result.seconds for result in results),
    )


def _success(result: Result) -> tuple[bool, bool, bool, bool]:
    is_finished = any(best.finished for best in result.hypotheses[:1])
    return result.stop_reason != "error", bool(result.hypotheses), is_finished, result.optimal


def _chained(first: Hypothesis, source: str, second: Hypothesis) -> Hypothesis:
    """`source` is the sentence that `first` ends with. Its line breaks are kept."""
    text, gap = first.text.strip(), "\n" * source.count("\n")
    return Hypothesis(
        tokens=first.tokens + second.tokens,
        text=text + (gap or " " * _takes_space(text)) + second.text.strip(),
        log_prob=first.log_prob + second.log_prob,
        score=first.score + second.score,
        finished=first.finished and second.finished,
        shortened=first.shortened or second.shortened,
        token_log_probs=(first.token_log_probs or ()) + (second.token_log_probs or ()),
    )


def _takes_space(text: str) -> bool:
    """Wide punctuation, such as `。`, has its space built in."""
    return bool(text) and (text[-1].isalpha() or unicodedata.east_asian_width(text[-1]) not in "WF")
