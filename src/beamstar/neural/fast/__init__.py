"""A transformer's forward pass, built for search. See docs/methods/fast-engine.md.

1. `families/` turns a config into a description, in the parts of `layers.py`.
2. `weights/` finds the tensors that it names, and packs them.
3. `stacks.py` and `forward.py` write the forward pass out as a graph of kernels (`graph.py`).
4. `engine.py` turns each batch of prefixes into the rows that the graph runs on.
"""
