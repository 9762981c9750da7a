"""How `onad run` answers a signal: it stops reading, finishes what it has read, and saves."""

import os
import select
import signal
import threading
import time

from onad_cli.commands.signals import STOP_SIGNALS, stop_at_once
from onad_cli.core.errors import Notify
from onad_cli.numerics import compiling
from onad_cli.run.reader import Pace

# Long enough for a small kernel, first needed late in a run, to be compiled after all.
_GRACE_SECONDS = 1.0
_POLL_SECONDS = 0.02


def stop_gently_on_signals(pace: Pace, notify: Notify) -> None:
    def stop(number: int, frame: object) -> None:
        if pace.stop_signal == number == signal.SIGINT:
            stop_at_once(number)
        pace.stop_signal = pace.stop_signal or number

    wake, ring = os.pipe()
    pace.wake = wake
    os.set_blocking(ring, False)
    signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)

    def cut_compiling_short() -> None:
        """The main thread may be deep in the compiler, where it runs no handler."""
        select.select([wake], [], [])
        signals = os.read(wake, 1)
        os.write(ring, signals)
        time.sleep(_GRACE_SECONDS)
        while not compiling.is_under_way():
            time.sleep(_POLL_SECONDS)
        notify(
            "stopped while compiling: the last records read are not scored, and nothing is saved"
        )
        stop_at_once(signals[0])

    is_watching = threading.Lock()

    def watch() -> None:
        if is_watching.acquire(blocking=False):
            threading.Thread(target=cut_compiling_short, daemon=True).start()

    compiling.listeners.append(watch)
