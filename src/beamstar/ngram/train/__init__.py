"""From text to an n-gram model: counting and smoothing within a memory cap."""
