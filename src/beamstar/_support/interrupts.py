"""Keeping a Ctrl-C that Python would drop.

`KeyboardInterrupt` is raised in whichever Python code runs next. Where that is a finalizer, a weak
reference's callback or a function called from C, Python prints "Exception ignored" and goes on.
Loading a kernel runs hundreds of those: llvmlite's finalizers and its object-cache callbacks.
"""

import _thread
import sys
import threading
from functools import cache

_DELAY_SECONDS = 0.02  # Raised at once, it would be dropped again, this time in the hook.


@cache
def redeliver_lost_interrupts() -> None:
    """From now on, raise a dropped `KeyboardInterrupt` again in the main thread."""
    report = sys.unraisablehook

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt or sys.is_finalizing():
            report(dropped)
            return
        timer = threading.Timer(_DELAY_SECONDS, _thread.interrupt_main)
        timer.daemon = True
        timer.start()

    sys.unraisablehook = hook
