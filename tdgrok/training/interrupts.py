"""Holds Ctrl-C back until the run can stop without losing work."""

import logging
import signal
import threading
from typing import Any

_log = logging.getLogger(__name__)


class Interrupt:
    """Within this context a first SIGINT only sets `asked`. A second raises KeyboardInterrupt as usual."""

    asked = False

    def __enter__(self) -> "Interrupt":
        # Only the main thread may set handlers, and a program's own is left alone.
        main = threading.current_thread() is threading.main_thread()
        self._held = main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._held:
            signal.signal(signal.SIGINT, self._ask)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._held:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _ask(self, *details: Any) -> None:
        if self.asked:
            raise KeyboardInterrupt
        self.asked = True
        _log.warning("saving at the end of this step; interrupt again to stop at once")
