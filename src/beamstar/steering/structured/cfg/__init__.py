"""Context-free grammars: reading GBNF and Lark, and rewriting them for llguidance."""
