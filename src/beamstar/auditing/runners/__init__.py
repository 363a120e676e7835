"""Spreading an audit's documents over processes or a cluster."""
