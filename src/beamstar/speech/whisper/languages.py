"""Whisper's languages, and which of them each stretch of a window is in."""

import numpy as np
from numpy.typing import NDArray

_NAMES = """
    af:afrikaans am:amharic ar:arabic as:assamese az:azerbaijani ba:bashkir be:belarusian
    bg:bulgarian bn:bengali bo:tibetan br:breton bs:bosnian ca:catalan ca:valencian cs:czech
    cy:welsh da:danish de:german el:greek en:english es:castilian es:spanish et:estonian eu:basque
    fa:persian fi:finnish fo:faroese fr:french gl:galician gu:gujarati ha:hausa haw:hawaiian
    he:hebrew hi:hindi hr:croatian ht:haitian ht:haitian_creole hu:hungarian hy:armenian
    id:indonesian is:icelandic it:italian ja:japanese jw:javanese ka:georgian kk:kazakh km:khmer
    kn:kannada ko:korean la:latin lb:letzeburgesch lb:luxembourgish ln:lingala lo:lao
    lt:lithuanian lv:latvian mg:malagasy mi:maori mk:macedonian ml:malayalam mn:mongolian
    mr:marathi ms:malay mt:maltese my:burmese my:myanmar ne:nepali nl:dutch nl:flemish nn:nynorsk
    no:norwegian oc:occitan pa:panjabi pa:punjabi pl:polish ps:pashto ps:pushto pt:portuguese
    ro:moldavian ro:moldovan ro:romanian ru:russian sa:sanskrit sd:sindhi si:sinhala si:sinhalese
    sk:slovak sl:slovenian sn:shona so:somali sq:albanian sr:serbian su:sundanese sv:swedish
    sw:swahili ta:tamil te:telugu tg:tajik th:thai tk:turkmen tl:tagalog tr:turkish tt:tatar
    uk:ukrainian ur:urdu uz:uzbek vi:vietnamese yi:yiddish yo:yoruba yue:cantonese zh:chinese
    zh:mandarin
"""
_CODES = {name.replace("_", " "): code for code, name in (e.split(":") for e in _NAMES.split())}
LANGUAGES = frozenset(_CODES.values())

# An utterance counts against a language by its log-probability, down to the first number, for each
# of its first few seconds. A change costs the last, so it takes about two seconds of sure speech.
_LEAST_LOG_PROB, _MOST_SECONDS, _CHANGE_COST = -5.0, 4.0, 8.0


def code_of(language: str) -> str:
    """The code for a language's English name, its code or its token."""
    name = language.lower().strip("<|>")
    return _CODES.get(name, name)


def likeliest_languages(
    log_probs: NDArray[np.float64], seconds: NDArray[np.float64], before: int | None
) -> list[int]:
    """A column of `log_probs` for each utterance, by the Viterbi algorithm.

    A short or unsure utterance follows its neighbours. `before` is the language so far, if any.
    """
    sure = np.maximum(log_probs - log_probs.max(axis=1, keepdims=True), _LEAST_LOG_PROB)
    evidence = sure * np.minimum(seconds, _MOST_SECONDS)[:, None]
    own = np.arange(log_probs.shape[1])
    scores = np.zeros(len(own)) if before is None else -_CHANGE_COST * (own != before)
    sources = []
    for row in evidence:
        changed = scores.max() - _CHANGE_COST
        sources.append(np.where(scores >= changed, own, scores.argmax()))
        scores = np.maximum(scores, changed) + row
    path = [int(scores.argmax())]
    for source in sources[:0:-1]:
        path.append(int(source[path[-1]]))
    return path[::-1]
