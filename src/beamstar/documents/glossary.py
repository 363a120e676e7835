"""A glossary: where a source term stands, its target term is required."""

import unicodedata
from collections.abc import Iterable, Iterator

from beamstar.documents.sentences import SourceReader
from beamstar.search.scorer import Scorer, State
from beamstar.search.tokenizer import is_letter
from beamstar.steering.constrain import constrain
from beamstar.steering.rules.base import Rule
from beamstar.steering.rules.one_of import RequiredPhrases
from beamstar.steering.speller import Speller, note_left_out


class Glossary:
    """Pairs of terms. A source term that comes several times may become any of its targets."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._entries: dict[str, list[tuple[str, str]]] = {}  # by the source term in lower case
        for source, target in pairs:
            source = _plain(source)
            self._entries.setdefault(_lower(source), []).append((source, _plain(target)))
        self._lengths = sorted(set(map(len, self._entries)), reverse=True)

    def targets_in(self, text: str, language: str) -> list[list[str]]:
        """The alternatives for each source term in a text. Of terms that overlap, the first wins,
        and then the longest.

        A term is whole words, and its capitals must stand in the text too: `apple` is found in
        "Apple", and `US` is not found in "us". An English term is also found in its plural.
        """
        text, start, found = _plain(text), 0, dict[tuple[str, ...], None]()
        lower = _lower(text)
        while start < len(text):
            stop, targets = next(self._matches(text, lower, start, language), (start + 1, []))
            if targets:
                if not any(map(str.isalnum, text[:start])):  # It may open the output too.
                    targets += [target[0].upper() + target[1:] for target in targets]
                found[tuple(dict.fromkeys(targets))] = None
            start = stop
        return list(map(list, found))

    def _matches(
        self, text: str, lower: str, start: int, language: str
    ) -> Iterator[tuple[int, list[str]]]:
        """Where each term that starts here stops, and its targets. The longest comes first."""
        if _is_inside_word(text, start):
            return
        for length in self._lengths:
            if (stop := start + length) > len(text) or lower[start:stop] not in self._entries:
                continue
            if language == "en":
                plural = "es" if lower.endswith(("s", "x", "z", "ch", "sh"), 0, stop) else "s"
                stop += len(plural) * lower.startswith(plural, stop)
            targets = [
                target
                for source, target in self._entries[lower[start : start + length]]
                if all(a == b for a, b in zip(source, text[start:], strict=False) if a.isupper())
            ]
            if targets and not _is_inside_word(text, stop):
                yield stop, targets


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _lower(text: str) -> str:
    """Of the same length as `text`, with one kind of apostrophe."""
    return "".join(character.lower()[0] for character in text).replace("’", "'")


def _is_inside_word(text: str, place: int) -> bool:
    return 0 < place < len(text) and is_letter(text[place - 1]) and is_letter(text[place])


class _RequiredTerms(RequiredPhrases):
    takes_endings = True

    def default_length(self, start: State, models_own: int) -> int:
        return models_own + self.progress(start).tokens_left


def with_glossary(scorer: Scorer, glossary: Glossary, read: SourceReader) -> Scorer:
    """A Scorer that requires the targets of each input's terms. It may add an ending to each."""
    speller = Speller(scorer)

    def rules(input: str) -> list[Rule]:
        source, sets = read(input), []
        for targets in glossary.targets_in(source.text, source.language):
            if spelled := [target for target in targets if speller.within(target) is not None]:
                sets.append(spelled)
            else:
                note_left_out(targets[:1], "glossary's terms")
        return [_RequiredTerms(sets, speller)] if sets else []

    return constrain(scorer, rules=rules)
