"""Find the most probable sequence under a language model, and know how sure that is."""

import lazy_loader

__version__ = "0.2.0"

# __init__.pyi lists the public names. Each is imported on first use, to keep start-up short.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("classic", "ctc")]  # Those are modules.
