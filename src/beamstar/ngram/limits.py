"""The limits that every model keeps to, whatever its source."""

MAX_ORDER = 64
MAX_NODES = 2**32 - 2
"""The most n-grams in a model: a node's number is a uint32, and one value marks a missing node."""
MAX_DEFAULT_JOBS = 8
"""The most threads that n-gram work uses by default. Beyond that, memory is the bottleneck."""
