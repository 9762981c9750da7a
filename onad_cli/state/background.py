"""Writing a large model from a forked copy of the process, while the run goes on."""

import os
import signal
import warnings
from pathlib import Path

from onad_cli.files.atomic import Replacement
from onad_cli.numerics import lanes
from onad_cli.state import document
from onad_cli.state.model import Model

_NICENESS = 10
_CHECKSUM_LINE = 100


class BackgroundSave:
    """Only the parent renames, so a child that outlives it can replace nothing."""

    def __init__(self, model: Model, path: Path) -> None:
        self._file = Replacement(path)
        # The child needs no lock that another thread could hold.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._child = os.fork()
        if self._child:
            return
        try:
            # It must hold neither the state's lock nor a pipe open.
            os.closerange(0, self._file.descriptor)
            os.closerange(self._file.descriptor + 1, os.sysconf("SC_OPEN_MAX"))
            signal.set_wakeup_fd(-1)
            os.nice(_NICENESS)
            lanes.COUNT = 1
            self._file.write(document.saved(model))
            os._exit(0)
        finally:
            os._exit(1)

    def outcome(self) -> str | None:
        """None while it is at work; then the new state's checksum, or nothing if it failed."""
        child, status = os.waitpid(self._child, os.WNOHANG)
        if not child:
            return None
        if status:
            self._file.discard()
            return ""
        size = os.fstat(self._file.descriptor).st_size
        last = os.pread(self._file.descriptor, _CHECKSUM_LINE, size - _CHECKSUM_LINE)
        self._file.commit()
        return document.checksum_of(last)

    def cancel(self) -> None:
        os.kill(self._child, signal.SIGKILL)
        os.waitpid(self._child, 0)
        self._file.discard()
