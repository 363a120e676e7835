"""CTC decoding beside pyctcdecode and ctc-beam-decoder, on one core, with the same settings.

    pip install --no-deps pyctcdecode pygtrie
    python benchmarks/ctc_speed.py --data DIR --work SCRATCH

wav2vec2's outputs and the default model's ARPA file are made once, and kept in SCRATCH.
"""

import argparse
import json
import logging
import time
import warnings
from pathlib import Path

import ctc_beam_decoder
import numpy as np
import pyctcdecode
from speech_data import distractors, errors, read_clips

import beamstar
from beamstar import ctc

MODEL = "facebook/wav2vec2-base-960h"


def emissions(clips, work):
    """The labels, in lower case like the language model, and each clip's log-probabilities."""
    paths = [work / f"{clip.path.stem}.npy" for clip in clips]
    if not all(path.exists() for path in paths):
        from beamstar.speech.audio import read_audio

        model = beamstar.load_model(f"hf:{MODEL}")
        (work / "labels.json").write_text(json.dumps(model.labels))
        for clip, path in zip(clips, paths, strict=True):
            np.save(path, model.frame_log_probs(np.concatenate(list(read_audio(clip.path)))))
    labels = json.loads((work / "labels.json").read_text())
    return [label.lower() for label in labels], list(map(np.load, paths))


def timed(decode, jobs, repeats):
    times = []
    decode(*jobs[0])
    for _ in range(repeats):
        started = time.process_time()
        texts = [decode(*job) for job in jobs]
        times.append(time.process_time() - started)
    return texts, min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--set", default="librispeech")
    parser.add_argument("--lm", nargs="+", help="only these models, such as KenLM binaries")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    clips, arpa = read_clips(arguments.data, arguments.set), arguments.work / "default.arpa"
    arguments.work.mkdir(exist_ok=True)
    labels, matrices = emissions(clips, arguments.work)
    if not arpa.exists():
        beamstar.load_model("default").save(arpa)
    print(f"{len(clips)} clips, {sum(map(len, matrices)):,} frames")
    for lm in arguments.lm or (None, str(arpa)):
        decoders = {
            peer: peer.build_ctcdecoder(labels, lm) for peer in (pyctcdecode, ctc_beam_decoder, ctc)
        }
        for boosted in (False, True):
            print(f"\nlanguage model: {lm and Path(lm).name}; each clip's hotwords: {boosted}")
            jobs = [
                (m, c.hotwords if boosted else None) for m, c in zip(matrices, clips, strict=True)
            ]
            runs = {
                peer: timed(
                    lambda m, h, d=decoder: d.decode(m, hotwords=h),
                    jobs,
                    1 if peer is pyctcdecode else 5,
                )
                for peer, decoder in decoders.items()
            }
            for peer, (texts, seconds) in runs.items():
                same = sum(map(str.__eq__, texts, runs[pyctcdecode][0]))
                print(
                    f"{peer.__name__:17} {errors(clips, texts)}  same {same}  {seconds:.3f} s, "
                    f"{seconds / runs[ctc][1]:.1f} times ours"
                )
    print("\none list for all clips, compiled once")
    jobs, model = [(matrix,) for matrix in matrices], beamstar.load_model("default")
    for size in (0, 100, 1000, 10_000):
        decoder = ctc.CtcDecoder(labels, model, boost=distractors(arguments.data)[:size])
        for call in (decoder.text, lambda matrix, d=decoder: d.search(matrix).text):
            texts, seconds = timed(call, jobs, 7)
            name = "text" if call == decoder.text else "search"
            print(f"{size:6} words, {name:6} {errors(clips, texts)}  {seconds:.3f} s")
    proved = [result.optimal for result in ctc.CtcDecoder(labels).search_batch(matrices)]
    print(f"proved optimal with no language model: {sum(proved)}")


if __name__ == "__main__":
    main()
