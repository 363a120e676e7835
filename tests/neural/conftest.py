import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

if not (find_spec("torch") and find_spec("transformers")):
    # The others compare with transformers.
    _WITHOUT_TORCH = {"test_kernels.py", "test_graph.py", "test_processors.py", "test_files.py"}
    collect_ignore = [
        str(path)
        for path in Path(__file__).parent.rglob("test_*")
        if path.name not in _WITHOUT_TORCH
    ]


@pytest.fixture(autouse=True)
def _one_thread():
    """Test workers share the cores, and threads that wait for each other would spin."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
