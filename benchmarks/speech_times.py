"""How near word starts are to those of a forced alignment by wav2vec2, beside faster-whisper's.

    python benchmarks/speech_times.py --data DIR --work SCRATCH --model openai/whisper-base

The clips are joined into one recording. `transcribe` and faster-whisper are measured on the words
that both get right, and `align` on all. The reference and the peer's words are kept in SCRATCH.
"""

import argparse
import json
import time
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from speech_data import faster_whisper, read_clips, samples_of

import beamstar
from beamstar.speech.alignment import aligned, words_to_align
from beamstar.speech.error_rate import words_of
from beamstar.speech.whisper.recognizer import WhisperRecognizer

PAUSE = np.zeros(8000, np.float32)


def forced_starts(model, samples, words):
    """The second of each word's first letter, on the likeliest CTC path that writes the words."""
    frames, text = model.frame_log_probs(samples), "|".join(words).upper()
    states = np.full(2 * len(text) + 1, model.labels.index("<pad>"))
    states[1::2] = [model.labels.index(letter) for letter in text]
    may_skip = np.append([False, False], states[2:] != states[:-2])
    scores, steps = np.append([0, 0], np.full(len(states) - 2, -np.inf)) + frames[0, states], []
    for frame in frames[1:]:
        padded = np.append([-np.inf] * 2, scores)
        options = np.array([scores, padded[1:-1], np.where(may_skip, padded[:-2], -np.inf)])
        steps.append(options.argmax(axis=0))
        scores = options.max(axis=0) + frame[states]
    path = [len(states) - 2 + scores[-2:].argmax()]
    for step in reversed(steps):
        path.append(path[-1] - step[path[-1]])
    firsts = 1 + 2 * np.cumsum([0, *(len(word) + 1 for word in words[:-1])])
    return 0.02 * np.searchsorted(path[::-1], firsts)


def reference(clips, sounds):
    model, timed, offset = beamstar.load_model("hf:facebook/wav2vec2-base-960h"), [], 0
    for clip, samples in zip(clips, sounds, strict=True):
        words = words_of(clip.text)
        timed += zip(words, (offset + forced_starts(model, samples, words)).tolist(), strict=True)
        offset += (len(samples) + len(PAUSE)) / 16_000
    return timed


def kept(path, make):
    if not path.exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def offsets(truth, timed):
    """For each word of the truth that was found, how late it starts."""
    keys = [" ".join(words_of(text)) for text, _ in timed]
    blocks = SequenceMatcher(None, [w for w, _ in truth], keys, False).get_matching_blocks()
    pairs = ((i + step, j + step) for i, j, size in blocks for step in range(size))
    return {i: timed[j][1] - truth[i][1] for i, j in pairs}


def report(name, late):
    late = np.array(late)
    print(
        f"{name:15}{len(late):5} words, mean error {np.abs(late).mean():.3f} s, median "
        f"{np.median(np.abs(late)):.3f} s, {(np.abs(late) <= 0.2).mean():.1%} within 0.2 s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--set", default="librispeech")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--every", type=int, default=1, help="use every nth clip")
    arguments = parser.parse_args()
    clips = read_clips(arguments.data, arguments.set)[:: arguments.every]
    sounds, name = [samples_of(clip.path) for clip in clips], f"{arguments.set}-{arguments.every}"
    samples = np.concatenate([part for sound in sounds for part in (sound, PAUSE)])
    truth = kept(arguments.work / f"{name}.json", lambda: reference(clips, sounds))

    def run_peer():
        model = faster_whisper(arguments.model, arguments.work)
        found, _ = model.transcribe(samples, language="en", vad_filter=True, word_timestamps=True)
        return [(word.word, word.start) for segment in found for word in segment.words]

    peer = kept(arguments.work / f"{name}-{Path(arguments.model).name}.json", run_peer)
    model, draft, spent = (
        beamstar.load_model(f"hf:{arguments.model}", threads=1),
        WhisperRecognizer._draft,
        [],
    )

    def timed_draft(*given):  # This step makes the times, and nothing before it does.
        started = time.process_time()
        made = draft(*given)
        spent.append(time.process_time() - started)
        return made

    beamstar.transcribe(sounds[0], model)
    WhisperRecognizer._draft, started = timed_draft, time.process_time()
    found = beamstar.transcribe(samples, model, language="en")
    print(f"word times add {sum(spent) / (time.process_time() - started - sum(spent)):.1%}")
    theirs, ours = offsets(truth, peer), offsets(truth, [(w.text, w.start) for w in found.words])
    for label, late in (("faster-whisper", theirs), ("transcribe", ours)):
        report(label, [late[at] for at in theirs.keys() & ours.keys()])
    words = aligned(words_to_align(" ".join(word for word, _ in truth)), found).words
    report("align", [word.start - start for word, (_, start) in zip(words, truth, strict=True)])
    print(f"align marks {sum(not word.spoken for word in words)} of them as not spoken")


if __name__ == "__main__":
    main()
