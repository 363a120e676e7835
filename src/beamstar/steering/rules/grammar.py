"""`grammar`: the output is a sentence of a context-free grammar, in Lark or GBNF."""

import re

from beamstar.errors import BeamstarError
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller, checked_text
from beamstar.steering.structured.cfg.gbnf import read_gbnf
from beamstar.steering.structured.cfg.lark import LexerFeature, read_lark
from beamstar.steering.structured.cfg.lexemes import rewritten
from beamstar.steering.structured.matcher import Grammar, check_syntax
from beamstar.steering.structured.rule import GrammarRule


def build(source: str, speller: Speller) -> list[Rule]:
    if not isinstance(source, str):
        raise BeamstarError(f"grammar must be text, in Lark or GBNF, not {source!r:.60}")
    checked_text(source, "the grammar")
    literals = [text.encode() for text in re.findall(r'"([^"\\]+)"', source)]
    return [GrammarRule(compile_grammar(source), speller, literals=literals)]


def compile_grammar(source: str) -> Grammar:
    """Rewrite a grammar so that llguidance allows all its sentences, or mark that it may not."""
    is_gbnf = re.search(r"(?m)^[ \t]*[\w-]+\s*::=", source)
    if not is_gbnf:
        check_syntax(Grammar.from_lark(source))
    try:
        return rewritten(read_gbnf(source) if is_gbnf else read_lark(source))
    except LexerFeature:
        return Grammar.from_lark(source)._replace(exhaustive=False)
    except BeamstarError as error:
        raise BeamstarError(f"cannot use the grammar: {error}") from None
