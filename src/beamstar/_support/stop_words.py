"""The function words of English."""

_ENGLISH = """
    a an the this that these those some any each no all both such other more most
    i me my we us our you your he him his she her it its they them their who whom which what
    am is are was were be been being have has had do does did will would can could should may
    of in on at to for from by with about as into over after before between through under up
    down out off against during
    and or but if so than because while when where how why not there here then also very too
"""

ENGLISH_STOP_WORDS = frozenset(_ENGLISH.split())
