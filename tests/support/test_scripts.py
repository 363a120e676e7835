"""The list of unspaced scripts agrees with Unicode's script property."""

import re

import regex

from beamstar._support.scripts import UNSPACED_CHARACTERS

BASIC_PLANE = "".join(map(chr, range(0x10000)))
SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def test_it_holds_those_scripts_and_no_other():
    listed = "".join(re.findall(f"[{UNSPACED_CHARACTERS}]", BASIC_PLANE))
    assert "".join(regex.findall(f"[{UNSPACED_CHARACTERS}]", BASIC_PLANE)) == listed
    assert set(regex.findall(f"[{SCRIPTS}]", BASIC_PLANE)) <= set(listed)
    assert not regex.search(rf"[^{SCRIPTS}\p{{Common}}\p{{Inherited}}\p{{Unassigned}}]", listed)
