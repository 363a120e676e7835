"""The abbreviations that the tokenizer, the sentence splitter and neural recovery know.

The `words` tokenizer keeps the full stop on those of `ENGLISH`. Stored models were tokenized that
way, so that list must not change: add to `OTHERS`, which only keeps sentences from being split.
"""

IN_NAMES = """
    mr mrs ms messrs dr prof st mt jr sr capt lt sgt vs inc ltd corp ph.d Gen Rep Rev Col Sen Gov Co
""".split()  # noqa: SIM905
"""Titles, company suffixes and the like. A neural recovery may write a full stop after these."""

ENGLISH = [*IN_NAMES, "etc", "Jan", "feb", "Aug", "sep", "sept", "oct", "nov", "Dec"]
"""One in lower case matches in any case. A capitalised one matches only as it is written."""

OTHERS = """
    abb abk allg anm aufl bd bspw bzgl bzw ca dipl ebd eigtl einschl entspr evtl exkl geb
    ggf ggü hbf hrn hrsg inkl insb jh jhd lfd mio mrd nr sog std str tsd usf usw vgl zb zzgl
    mme mlle mmes cf éd env apr
    sra srta sres dra ud uds pág págs núm aprox avda ej dott ecc sig.ra exmo exma
    bijv blz dhr mevr enz resp
    np tzn tzw itd itp ul
    др пр см стр ул тыс млн млрд руб напр
    approx viz pp eq eqs dept univ
""".split()  # noqa: SIM905
"""Those of German, French, Spanish, Italian, Portuguese, Dutch, Polish, Russian and scholarly
English. None is a common word in one of those languages. Each may also be capitalised."""
