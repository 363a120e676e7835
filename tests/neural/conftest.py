from importlib.util import find_spec
from pathlib import Path

if not (find_spec("torch") and find_spec("transformers")):
    # The others compare with transformers.
    _WITHOUT_TORCH = {"test_kernels.py", "test_graph.py", "test_processors.py", "test_files.py"}
    _WITHOUT_TORCH |= {"test_names.py", "test_chat_template.py"}
    collect_ignore = [
        str(path)
        for path in Path(__file__).parent.rglob("test_*")
        if path.name not in _WITHOUT_TORCH
    ]
