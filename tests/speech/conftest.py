import shutil
import subprocess

import pytest
from spoken import WHISPER

import beamstar


@pytest.fixture(scope="session")
def say(tmp_path_factory):
    pytest.importorskip("av")
    if not shutil.which("espeak-ng"):
        pytest.skip("no espeak-ng on the PATH")
    folder = tmp_path_factory.mktemp("speech")

    def say(text, voice="en-us"):
        path = folder / f"{len(list(folder.iterdir()))}.wav"
        subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", path, text], check=True)
        return path

    return say


@pytest.fixture(scope="module")
def whisper():
    return beamstar.load_model(f"hf:{WHISPER}", threads=1)
