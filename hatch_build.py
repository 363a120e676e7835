"""Puts the default English model into the package when a wheel is built.

The model is CMU Sphinx's, and its makers publish it in the pocketsphinx wheel. Depending on that
package would need a C compiler wherever it has no wheel, as on Python 3.14. Only the model's file
is needed, and it is the same in every wheel, so this takes it out of one, with its licence.
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VERSION = "5.1.1"
MODEL_SHA256 = "db21d0642286677699e6dbc859d2e5395570222361999387ce60f6e1d01995d6"
MEMBERS = {
    "en-us.lm.bin": "pocketsphinx/model/en-us/en-us.lm.bin",
    "en-us.LICENSE": f"pocketsphinx-{VERSION}.dist-info/licenses/LICENSE",
}
FOLDER = "src/beamstar/ngram"


class DefaultModelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, list[str]]) -> None:
        folder = Path(self.root, FOLDER)
        if not is_whole(folder):
            fetch(folder)
            if not is_whole(folder):
                raise RuntimeError(f"the model in pocketsphinx {VERSION} has the wrong checksum")
        build_data["artifacts"] += [f"/{FOLDER}/{name}" for name in MEMBERS]


def is_whole(folder: Path) -> bool:
    return (
        all((folder / name).is_file() for name in MEMBERS)
        and hashlib.sha256((folder / "en-us.lm.bin").read_bytes()).hexdigest() == MODEL_SHA256
    )


def fetch(folder: Path) -> None:
    """Download one wheel with pip, from the index that pip is configured for. None of it is run."""
    any_wheel = ["--only-binary=:all:", "--python-version=3.11", "--platform=win_amd64"]
    with tempfile.TemporaryDirectory() as downloads:
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", f"--dest={downloads}"]
        if subprocess.run([*pip, *any_wheel, f"pocketsphinx=={VERSION}"], check=False).returncode:
            raise RuntimeError(
                f"could not download pocketsphinx {VERSION}, which holds the default model. Name a "
                "mirror in PIP_INDEX_URL, since --index-url does not reach this download. With "
                "no network, build beamstar's wheel elsewhere (pip wheel .) and install that."
            )
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            for name, member in MEMBERS.items():
                (folder / name).write_bytes(wheel.read(member))
