"""Speech and music for tests."""

import numpy as np

from beamstar.speech.audio import read_audio

WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
SENTENCES = [
    "The weather is very nice today, and we are going to the park.",
    "My brother works in a small office near the station.",
    "Please remember to bring your books to school tomorrow morning.",
    "The children were playing in the garden all afternoon.",
]


def samples_of(path):
    return np.concatenate(list(read_audio(path)))


def music(size, rng):
    """Random chords, four a second, that die away."""
    time = np.arange(4000) / 16_000
    notes = 220 * 2 ** (rng.integers(0, 24, (size // 4000 + 1, 3, 1)) / 12)
    chords = sum(np.sin(2 * np.pi * k * notes * time) / k**2 for k in (1, 2, 3)).sum(axis=1)
    return (0.05 * chords * np.exp(-6 * time)).reshape(-1)[:size]
