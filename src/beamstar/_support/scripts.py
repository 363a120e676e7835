"""The writing systems that put no spaces between words."""

# For each: its Unicode blocks, and the ISO 639 codes of the languages that are written in it.
_UNSPACED_SCRIPTS = {
    "Han": (
        r"\u2e80-\u2fdf\u3005\u3007\u3021-\u3029\u3038-\u303b\u3400-\u9fff\uf900-\ufaff"
        r"\U00020000-\U0003ffff",
        "zh yue",
    ),
    "Kana": (
        r"\u3040-\u30ff\u31f0-\u31ff\u32d0-\u32fe\u3300-\u3357\uff66-\uff9f\U0001aff0-\U0001b16f",
        "ja",
    ),
    "Thai": (r"\u0e00-\u0e7f", "th"),
    "Lao": (r"\u0e80-\u0eff", "lo"),
    "Khmer": (r"\u1780-\u17ff\u19e0-\u19ff", "km"),
    "Myanmar": (r"\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f", "my"),
}

UNSPACED_CHARACTERS = "".join(blocks for blocks, _ in _UNSPACED_SCRIPTS.values())
"""The inside of a character class. It uses ranges, so that `re` can read it as well as `regex`."""
UNSPACED_LANGUAGES = frozenset(" ".join(codes for _, codes in _UNSPACED_SCRIPTS.values()).split())
