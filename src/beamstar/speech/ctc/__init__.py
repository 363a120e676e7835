"""Decoding a CTC model's frames into text. Users import it as `beamstar.ctc`."""
