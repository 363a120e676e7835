"""Beam search over any Scorer: the standard beam, the banked one and the stochastic one."""
