"""Recovering and measuring an audit's documents: here, in worker processes, or on a cluster."""
