"""Keeping kernels' machine code between runs.

Numba's own cache looks only at the file that defines a kernel. Machine code also holds the
helpers and constants that the kernel imports, so after an upgrade that changed only those, the old
code would go on running. Numba also hands a damaged file to LLVM, which aborts the process.

Here each compiled signature is one file, whose name and folder hold no absolute path:

    beam.beam_pass.cpython-311.<sources>.<variant>.kernel.nbc

`sources` is a digest of the kernel's module and of every module of ours that it imports, however
indirectly. `variant` is a digest of the argument types, the processor and the compiler's settings.
The file starts with a checksum. One that is missing, damaged or unwritable means compiling again.

This uses Numba's private interfaces, which is why its version is capped.
"""

import hashlib
import os
import pickle
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core import config
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from beamstar._support.background_compiling import wait_for
from beamstar._support.cache_folders import chosen_folder, user_folder

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"\nfrom (beamstar[\w.]*) import (\([^)]*|.*)")
_SETTINGS = ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")
_SUFFIX = ".kernel.nbc"
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class _Serializer(CompileResultCacheImpl):
    """Numba's, without the search for a writable folder that it makes for every function."""

    def __init__(self) -> None:
        pass


class KernelCache(FunctionCache):
    """The cache of one kernel."""

    def __init__(self, function: Callable[..., object], options: dict[str, object]) -> None:
        self._name, self._py_func, self._impl = repr(function), function, _Serializer()
        self._cache_path, self._enabled = "", True
        source = Path(function.__code__.co_filename)
        name = re.sub("[<>]", "", f"{source.stem}.{function.__qualname__}")
        settings = [getattr(config, setting) for setting in _SETTINGS]
        versions = numba.__version__, llvmlite.__version__, np.__version__
        self._cache_file = _KernelFiles(
            source,
            function.__module__.rpartition(".")[0],
            f"{name}.{sys.implementation.cache_tag}",
            repr((sorted(options.items()), settings, versions)),
        )
        self._is_lean = options.get("_nrt") is False

    def load_overload(self, sig: object, target_context: BaseContext) -> CompileResult | None:
        if (found := self._load(sig, target_context)) is None:
            wait_for(self._py_func.__module__)
            found = self._load(sig, target_context)
        return found

    def _load(self, sig: object, target_context: BaseContext) -> CompileResult | None:
        if not self._is_lean:
            return super().load_overload(sig, target_context)
        # Numba would first import the rest of its compiler, and SciPy with it. That doubles the
        # time that a short command takes, and a lean kernel links to none of it.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: object, data: CompileResult) -> None:
        # Dynamic globals are addresses in this process.
        if not data.library.has_dynamic_globals:  # type: ignore[attr-defined]
            self._cache_file.save(self._index_key(sig, data.codegen), self._impl.reduce(data))

    def holds(self, sig: object, codegen: Codegen) -> bool:
        return self._cache_file.load(self._index_key(sig, codegen)) is not None

    def signatures(self) -> Iterator[tuple[numba.types.Type, ...]]:
        """The argument types for which today's sources have been compiled."""
        for path in self._cache_file.paths():
            _, description, *_ = pickle.loads(path.read_bytes()[_CHECKSUM_SIZE:])
            yield description.argtypes


class _KernelFiles:
    """Replaces Numba's index and data files."""

    def __init__(self, source: Path, package: str, stem: str, settings: str) -> None:
        self._source, self._package, self._stem, self._settings = source, package, stem, settings
        digest_of_sources(source)  # Now, since the files may change while the program runs.
        self._beside_source = source.parent / "__pycache__"

    def _folders(self) -> Iterator[Path]:
        """The second is for when the first cannot be written."""
        name = getattr(config, "CACHE_DIR", "")
        chosen = Path(name, "beamstar") if name else chosen_folder()
        yield chosen / "kernels" / self._package if chosen else self._beside_source
        yield user_folder() / "kernels" / self._package

    def _prefix(self) -> str:
        return f"{self._stem}.{digest_of_sources(self._source)}."

    def _name(self, key: object) -> str:
        variant = hashlib.sha256(f"{key!r} {self._settings}".encode()).hexdigest()[:16]
        return f"{self._prefix()}{variant}{_SUFFIX}"

    def paths(self) -> Iterator[Path]:
        return next(self._folders()).glob(f"{self._prefix()}*{_SUFFIX}")

    def load(self, key: object) -> object:
        for folder in self._folders():
            with suppress(OSError):
                stored = (folder / self._name(key)).read_bytes()
                checksum, code = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
                if hashlib.sha256(code).digest() == checksum:
                    return pickle.loads(code)
            if os.access(folder, os.W_OK):  # It is to hold every kernel that its users need.
                break
        return None

    def save(self, key: object, data: object) -> None:
        code = dumps(data)
        for folder in self._folders():
            with suppress(OSError):  # If none can be written, the next run compiles again.
                folder.mkdir(parents=True, exist_ok=True)
                _write(folder / self._name(key), hashlib.sha256(code).digest() + code)
                break
        for path in self._beside_source.glob(f"{self._stem}.*"):  # Other folders may be shared.
            if not path.name.startswith(self._prefix()):
                with suppress(OSError):
                    path.unlink()


def _write(path: Path, content: bytes) -> None:
    draft = Path(f"{path}.{os.getpid()}-{threading.get_ident()}")
    try:
        draft.write_bytes(content)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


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
