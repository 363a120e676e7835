"""English contractions that an index has cut apart.

HathiTrust and the Penn Treebank cut `don't` into `do` and `n't`. scikit-learn cuts at the
apostrophe and drops single letters, which leaves `don` of `don't`, and `we` and `ve` of `we've`.
"""

from collections.abc import Collection, Iterator

from beamstar.ngram.text import fold

CLITICS = ("n't", "'s", "'m", "'d", "'re", "'ve", "'ll")
_BARE_CLITICS = ("t", "s", "m", "d", "re", "ve", "ll")
_NEGATED = frozenset(
    [
        "ain",
        "aren",
        "couldn",
        "didn",
        "doesn",
        "don",
        "hadn",
        "hasn",
        "haven",
        "isn",
        "mightn",
        "mustn",
        "needn",
        "shan",
        "shouldn",
        "wasn",
        "weren",
        "wouldn",
    ]
)
ALSO_WORDS = frozenset(["don", "haven", "shan"])
"""The contraction stems that are also words in their own right."""
# A bare `s` or `re` has other uses, so it joins only these.
_USUAL_HOSTS = _NEGATED | frozenset(
    [
        "i",
        "you",
        "he",
        "she",
        "it",
        "we",
        "they",
        "that",
        "there",
        "here",
        "who",
        "what",
        "where",
        "how",
        "let",
        "can",
        "won",
        "could",
        "would",
        "should",
    ]
)


def lost_apostrophes(bag: Collection[str]) -> bool:
    """Whether the index may have cut words at their apostrophes."""
    return not any("'" in fold(token) for token in bag)


def whole_negation(token: str, bag: Collection[str]) -> str | None:
    """`didn't` for the stem `didn`, unless the `t` is in the bag. `Don` is taken for a name."""
    is_stem = fold(token) in _NEGATED and token != "Don"
    return f"{token}'t" if is_stem and "t" not in bag and lost_apostrophes(bag) else None


def as_clitic(token: str, bag: Collection[str]) -> str | None:
    """How `token` is written if it joins the word before it."""
    if fold(token) in CLITICS:
        return token
    return f"'{token}" if token in _BARE_CLITICS and lost_apostrophes(bag) else None


def contractions(bag: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Each host and clitic of the bag, with the word that they would make."""
    for token in bag:
        if clitic := as_clitic(token, bag):
            for host in bag:
                if host[-1].isalnum() and (clitic == token or fold(host) in _USUAL_HOSTS):
                    yield host, token, host + clitic
