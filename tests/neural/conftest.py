import sys
from importlib.util import find_spec

import pytest

if not (find_spec("torch") and find_spec("transformers")):
    collect_ignore_glob = ["*"]  # These tests compare with transformers.


@pytest.fixture(autouse=True)
def _one_thread():
    """Test workers share the cores, and threads that wait for each other would spin."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
