"""What SIGTERM, SIGINT and SIGHUP do."""

import os
import signal
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from onad_cli.run.reader import Pace

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def stop_at_once(number: int, frame: object = None) -> NoReturn:
    """Raising here could surface inside a kernel. Every write of ours survives a sudden end."""
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")
    os._exit(128 + number)


def stop_at_once_on_signals() -> None:
    for number in STOP_SIGNALS:
        # Under nohup, a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop_at_once)


def stop_gently_on_signals(pace: "Pace") -> None:
    """From now on a signal ends the reading, and the run finishes what it has read."""

    def stop(number: int, frame: object) -> None:
        if pace.stop_signal == number == signal.SIGINT:
            stop_at_once(number)
        pace.stop_signal = pace.stop_signal or number

    pace.wake, ring = os.pipe()
    os.set_blocking(ring, False)
    signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
