"""Records that could not be read: each is named on stderr, or kept in a file."""

from collections.abc import Callable

from onad_cli.files.sink import Appender
from onad_cli.formats.records import Reject
from onad_cli.run.events import Consumer, Scored
from onad_cli.state.model import Model

BAD_INPUT = 65
_MOST_BYTES_SHOWN = 1 << 20


class BadRecords(Consumer):
    def __init__(self, say: Callable[..., None], file: Appender | None, strict: bool) -> None:
        self._say, self.file, self._is_shown = say, file, strict or not file
        self.count = 0
        self.model: Model | None = None
        """Counts them too."""

    @property
    def status(self) -> int:
        return BAD_INPUT if self.count and self._is_shown else 0

    def take(self, scored: Scored) -> None:
        self.report(scored.records.source, scored.records.rejects)

    def report(self, source: str, rejects: list[Reject]) -> None:
        if not rejects:
            return
        named = [reject for reject in rejects if reject.cause]
        self.count += len(named)
        if self.model:
            self.model.counters.bad_records += len(named)
        if self.file:
            self.file.write(b"".join(map(_as_line, rejects)))
        if self._is_shown:
            self._say(*(f"{source}, line {n}: {cause}: {shown(data)}" for n, cause, data in named))


def _as_line(reject: Reject) -> bytes:
    is_piece = not reject.cause or len(reject.data) > _MOST_BYTES_SHOWN
    return reject.data if is_piece or reject.data.endswith((b"\n", b"\r")) else reject.data + b"\n"


def shown(data: bytes) -> str:
    if len(data) > _MOST_BYTES_SHOWN:
        return shown(data[:200]) + "... (--rejects keeps all of it)"
    return data.rstrip(b"\r\n").decode(errors="backslashreplace")
