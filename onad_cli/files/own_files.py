"""Telling the files that onad writes from the logs beside them, which a pattern like `app.log*`
does not."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from onad_cli.core.limits import BATCH_BYTES
from onad_cli.files.log_names import origins
from onad_cli.files.source import Source

_STATE_START = b"onad_state:"


class OwnFiles:
    def __init__(self, state: Path, output: str | None, others: Sequence[str], field: str) -> None:
        """`field` is one that each scored record has."""
        self._state, self._field = state, field.encode()
        self._output = output and os.path.realpath(output)
        self._others = {os.path.realpath(path) for path in others}

    def _is_output(self, path: Path) -> bool:
        """Or a rotated one. An input may be named like that too, so the content has a say."""
        if all(
            str(path.parent / name) != self._output for name in (path.name, *origins(path.name))
        ):
            return str(path) in self._others
        with contextlib.suppress(OSError):
            if not path.is_file():
                return False
            source = Source(str(path), bears_damage=True)
            with source.file:
                start = source.read_exactly(BATCH_BYTES).replace(b"\0", b"")
            return self._field in start or (str(path) == self._output and b"\n" not in start)
        return False

    def _is_state(self, path: Path) -> bool:
        """This run's or another's, or its lock or journal."""
        state = path.with_suffix("") if path.suffix in (".lock", ".journal") else path
        with contextlib.suppress(OSError):
            if state != self._state and state.is_file():
                with state.open("rb") as file:
                    return file.read(len(_STATE_START)) == _STATE_START
        return state == self._state

    def __contains__(self, name: str) -> bool:
        path = Path(os.path.realpath(name))
        return self._is_state(path) or self._is_output(path)

    def logs_among(self, names: list[str]) -> list[str]:
        return [name for name in names if name not in self]
