"""Keeping kernels' machine code between runs.

Numba's own cache looks only at the file that defines a kernel. Machine code also holds the
helpers and constants that the kernel imports, so after an upgrade that changed only those, the old
code would go on running. Numba also hands a damaged file to LLVM, which aborts the process.

Here each compiled signature is one file, in the folder that Numba would have chosen:

    beam.beam_pass.cpython-311.<sources>.<variant>.kernel.nbc

`sources` is a digest of the kernel's module and of every module of ours that it imports, however
indirectly. `variant` is a digest of the argument types, the processor and the compiler's settings.
The file starts with a checksum. One that is missing, damaged or unwritable means compiling again.

This is the only module that uses Numba's private interfaces, which is why its version is capped.
"""

import hashlib
import os
import pickle
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"\nfrom (beamstar[\w.]*) import (\([^)]*|.*)")
_SETTINGS = ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")
_SUFFIX = ".kernel.nbc"
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """The cache of one kernel. Making it raises `RuntimeError` if no folder is writable."""

    def __init__(self, function: Callable[..., object], options: dict[str, object]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        name = re.sub("[<>]", "", f"{source.stem}.{function.__qualname__}")
        settings = [getattr(config, setting) for setting in _SETTINGS]
        versions = numba.__version__, llvmlite.__version__, np.__version__
        self._cache_file = _KernelFiles(
            Path(self.cache_path, f"{name}.{sys.implementation.cache_tag}"),
            digest_of_sources(source),
            repr((sorted(options.items()), settings, versions)),
        )
        self._is_lean = options.get("_nrt") is False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if not self._is_lean:
            return super().load_overload(sig, target_context)
        # Numba would first import the rest of its compiler, and SciPy with it. That doubles the
        # time that a short command takes, and a lean kernel links to none of it.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk: the next run compiles again.
            super().save_overload(sig, data)


class _KernelFiles:
    """Replaces Numba's index and data files."""

    def __init__(self, stem: Path, sources: str, settings: str) -> None:
        self._stem, self._sources, self._settings = stem, sources, settings

    def _path(self, key: object) -> Path:
        variant = hashlib.sha256(f"{key!r} {self._settings}".encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{self._sources}.{variant}{_SUFFIX}")

    def load(self, key: object) -> object:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        return pickle.loads(code) if hashlib.sha256(code).digest() == checksum else None

    def save(self, key: object, data: object) -> None:
        self._remove(but=f"{self._stem.name}.{self._sources}.")
        path, code = self._path(key), dumps(data)
        draft = Path(f"{path}.{os.getpid()}-{threading.get_ident()}")
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    def flush(self) -> None:
        self._remove(but=None)

    def _remove(self, but: str | None) -> None:
        for path in self._stem.parent.glob(f"{self._stem.name}.*"):
            if but is None or not path.name.startswith(but):
                with suppress(OSError):  # In a shared folder, it may be another user's.
                    path.unlink()


@cache
def digest_of_sources(source: Path) -> str:
    """A digest of a module, and of the modules of beamstar that importing it imports."""
    digests = sorted(_read(path)[0] for path in sources_of(source))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def sources_of(source: Path) -> set[Path]:
    """`source`, and the files that its unindented `from beamstar... import` lines lead to."""
    found, waiting = {source}, [source]
    while waiting:
        new = _read(waiting.pop())[1] - found
        found |= new
        waiting += new
    return found


@cache
def _read(source: Path) -> tuple[bytes, set[Path]]:
    """A file's digest, and the files that it imports itself."""
    text, imported = source.read_bytes(), set()
    for module, names in _IMPORT.findall(b"\n" + text):
        imported.add(path := _file_of(module.decode()))
        if path and path.name == "__init__.py":  # Then the names may be modules.
            for name in re.findall(rb"\w+", names):
                imported.add(_file_of(f"{module.decode()}.{name.decode()}"))
    return hashlib.sha256(text).digest(), {path for path in imported if path}


@cache
def _file_of(module: str) -> Path | None:
    base = _ROOT.joinpath(*module.split("."))
    return next(filter(Path.is_file, (base.with_suffix(".py"), base / "__init__.py")), None)
