"""Translating documents: lines are split into sentences, with the terms of a glossary."""
