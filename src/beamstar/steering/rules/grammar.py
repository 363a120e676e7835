"""`grammar`: the output is a sentence of a context-free grammar, in Lark or GBNF."""

import json
import re

from llguidance import grammar_from

from beamstar.errors import BeamstarError
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller
from beamstar.steering.structured.matcher import Grammar
from beamstar.steering.structured.rule import GrammarRule


def build(source: str, speller: Speller) -> list[Rule]:
    if not isinstance(source, str):
        raise BeamstarError(f"grammar must be text, in Lark or GBNF, not {source!r:.60}")
    try:
        lark = grammar_from("grammar", source)
    except ValueError as error:
        raise BeamstarError(f"cannot use the grammar: {' '.join(str(error).split())}") from None
    definition = json.dumps({"grammars": [{"lark_grammar": lark}]})
    literals = [text.encode() for text in re.findall(r'"([^"\\]+)"', source)]
    return [GrammarRule(Grammar(definition, "the grammar"), speller, literals=literals)]
