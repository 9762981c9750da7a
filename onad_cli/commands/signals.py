"""What SIGTERM, SIGINT and SIGHUP do. This runs first, so it imports next to nothing."""

import os
import signal

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def stop_at_once(number: int, frame: object = None) -> None:
    """Raising here could surface inside a kernel. Every write of ours survives a sudden end."""
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")
    os._exit(128 + number)


def stop_at_once_on_signals() -> None:
    for number in STOP_SIGNALS:
        # Under nohup, a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop_at_once)
