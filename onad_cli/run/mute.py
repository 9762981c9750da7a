"""Windows of maintenance, from a file that may change under a live run."""

from pathlib import Path

from onad_cli.config.settings import Input
from onad_cli.core.batch import Batch
from onad_cli.core.errors import Notify, OnadError, UsageError
from onad_cli.run.windows import Windows


class Mute:
    def __init__(self, settings: Input, length: float, notify: Notify) -> None:
        """A bucket of this `length` is muted if any of it lies in a window."""
        self._length = length
        assert settings.mute
        if not settings.time:
            raise UsageError("--mute needs each record's time: name the field with --time")
        self._path, self._settings, self._notify = Path(settings.mute), settings, notify
        self._version = self._look()
        self._windows = read_mute(settings)

    def _look(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_ctime_ns

    def apply(self, batch: Batch) -> None:
        if (version := self._look()) != self._version:
            self._version = version
            try:
                self._windows = read_mute(self._settings)
            except OnadError as error:
                self._notify(f"{error}; the windows from before still hold")
        batch.learn = batch.learn & ~self._windows.contain(batch.time, batch.keys, self._length)


def read_mute(settings: Input) -> Windows:
    try:
        return Windows.read(settings.mute or "", settings, mutes=True)
    except OSError as error:
        raise UsageError(f"cannot read {settings.mute}: {error.strerror}") from None
