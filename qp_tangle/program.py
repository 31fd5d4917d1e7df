"""What the command line and the tasks do around their work, as programs."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn


def run_program(run: Callable[[Sequence[str]], int]) -> NoReturn:
    # A scheduler's stop then removes half-written files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(100_000)  # or Python keeps inspecting whole batches of objects
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    code = run(sys.argv[1:])
    if "torch" not in sys.modules:  # whose libraries would report leaks
        gc.freeze()  # spares a last collection, of all that was loaded
    sys.exit(code)
