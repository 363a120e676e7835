import pytest
import torch


@pytest.fixture(autouse=True)
def _one_thread():
    """Test workers share the cores, and threads that wait for each other would spin."""
    torch.set_num_threads(1)
