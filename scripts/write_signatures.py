"""List the argument types of every kernel, for `beamstar compile`.

Run it after `scripts/test`, whenever a kernel's arguments have changed. It reads the types from the
kernels that the tests left in the cache.
"""

import json
import pkgutil
from importlib import import_module

import beamstar
from beamstar._support.kernel_cache import KernelCache
from beamstar.compiling import SIGNATURES, spelling_of, type_of


def kernels():
    """Each kernel of the package, by the name that `pkgutil.resolve_name` takes."""
    for found in pkgutil.walk_packages(beamstar.__path__, "beamstar."):
        if not found.ispkg and "_support.jit import" in _source(found):
            for name, value in vars(import_module(found.name)).items():
                is_kernel = isinstance(getattr(value, "_cache", None), KernelCache)
                if is_kernel and value.__module__ == found.name:
                    yield f"{found.name}:{name}", value


def _source(found):
    return found.module_finder.find_spec(found.name).loader.get_source(found.name)


def main():
    lines = set()
    for name, kernel in kernels():
        if not (signatures := list(kernel._cache.signatures())):
            raise SystemExit(f"{name} is not in the cache; run scripts/test, with a test of it")
        assert all(type_of(spelling_of(kind)) == kind for each in signatures for kind in each), name
        lines |= {json.dumps([name, *map(spelling_of, each)]) for each in signatures}
    SIGNATURES.write_text("".join(f"{line}\n" for line in sorted(lines)))
    print(f"wrote {len(lines)} signatures to {SIGNATURES}")


if __name__ == "__main__":
    main()
