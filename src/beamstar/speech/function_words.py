"""Articles, prepositions and conjunctions: the words that belong with what follows them."""

_LISTS = {
    "en": """
        a an the my your our their its and or but nor if because although though while whereas
        unless whether than that as when where which whose about above across after against along
        among around at before behind below between by despite during for from in into of on onto
        over since through to toward towards under until upon with within without so
    """,
    "de": """
        der die das den dem des ein eine einen einem einer eines und oder aber denn sondern dass
        weil wenn ob als wie obwohl am an auf aus bei beim bis durch für gegen im in ins mit nach
        ohne seit über um unter vom von vor zu zum zur zwischen
    """,
    "es": """
        el la los las un una unos unas y e o u pero ni que si porque aunque como cuando a al con
        contra de del desde en entre hacia hasta para por sin sobre
    """,
    "fr": """
        le la les un une des du et ou mais ni car que qui si quand comme à au aux avec chez contre
        dans de depuis en entre par pour sans sous sur vers
    """,
    "it": """
        il lo la i gli le un uno una e ed o ma che se perché come a al alla con da dal dalla dei del
        della delle di fra in nel nella per su sul tra
    """,
    "nl": """
        de het een en of maar want dat omdat als aan bij door in met naar om op over te tot uit van
        voor zonder
    """,
    "pt": """
        o a os as um uma e ou mas nem que se porque como ao com da das de do dos em entre na no para
        pela pelo por sem sobre
    """,
    "ru": "а без в во для до за и из или к как на над но о об от по под при про с со у что чтобы",
}
_WORDS = {language: frozenset(words.split()) for language, words in _LISTS.items()}


def is_function_word(text: str, language: str | None) -> bool:
    """English ones always count: a translation has the code of the language that was spoken."""
    return text.lower() in _WORDS["en"] or text.lower() in _WORDS.get(language or "", ())
