"""Where beamstar keeps what it can make again."""

import os
from pathlib import Path


def chosen_folder() -> Path | None:
    """The folder that `BEAMSTAR_CACHE` names, if it is set."""
    return Path(name).expanduser() if (name := os.environ.get("BEAMSTAR_CACHE")) else None


def user_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("beamstar", appauthor=False)
