"""Telling the files that onad writes from the logs beside them, which a pattern like `app.log*`
does not."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from onad_cli.files.log_names import origins

_STATE_START = b"onad_state:"


class OwnFiles:
    def __init__(self, state: Path, outputs: Sequence[str]) -> None:
        self._state, self._outputs = state, {os.path.realpath(path) for path in outputs}

    def _is_output(self, path: Path) -> bool:
        """Or a rotated one."""
        names = (path.name, *origins(path.name))
        return any(str(path.parent / name) in self._outputs for name in names)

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
        """An output that is named like no log is left in, to be refused: it may be a mistake."""
        logs = [name for name in names if name not in self]
        stems = tuple(Path(name).name.partition(".")[0] for name in (*logs, self._state.name))
        return [
            name
            for name in names
            if name in logs
            or not (Path(name).name.startswith(stems) or self._is_state(Path(name).resolve()))
        ]
