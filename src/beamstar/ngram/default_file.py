"""The file of the default English model: CMU Sphinx's, cached in our own format."""

import logging
import os
import threading
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from beamstar._support.cache_folders import chosen_folder, user_folder
from beamstar._support.progress import no_progress
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.io.writing import write_atomically
from beamstar.ngram.formats import dispatch, store

_lock = threading.Lock()
_log = logging.getLogger("beamstar")


def source_path() -> Path:
    """The model's file, which hatch_build.py takes from the pocketsphinx wheel.

    A source tree that was never built has none, and uses that of an installed pocketsphinx.
    """
    if (path := Path(__file__).with_name("en-us.lm.bin")).is_file():
        return path
    spec = find_spec("pocketsphinx")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, "model", "en-us", "en-us.lm.bin")).is_file():
            return path
    raise BeamstarError(
        "the default model is missing; in beamstar's folder, run: pip install --force-reinstall ."
    )


def default_contents() -> store.Contents:
    """The default model, opened once in each process."""
    with _lock:
        return _open_once()


@cache
def _open_once() -> store.Contents:
    return open_cached(source_path(), chosen_folder() or user_folder())


def open_cached(source: Path, folder: Path) -> store.Contents:
    """Open the copy of `source` in `folder`, making it first if it is missing or damaged.

    Processes that start together each write the same bytes, and rename them into place. Nothing
    overwrites the copy, so it is memory-mapped, which starts sooner.
    """
    path = folder / f"en-us-{source.stat().st_size}-v{store.VERSION}.lm"
    with suppress(BeamstarError):
        return dispatch.read_model(path, True, no_progress, copy_limit=0)[0]
    if os.path.exists(path):
        _log.info("The cached English model is damaged; making it again (a few seconds).")
    else:
        _log.info("Preparing the English model in %s (once; a few seconds).", folder)
    model = dispatch.read_model(source, None, no_progress)[0]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as stream:
            dispatch.write_model(stream, path, "beamstar", model, no_progress)
    except (OSError, BeamstarError) as error:
        warnings.warn(
            f"the English model could not be cached ({error}); set BEAMSTAR_CACHE to a folder "
            "that you can write to, and later runs start sooner",
            BeamstarWarning,
            stacklevel=2,
        )
    return model
