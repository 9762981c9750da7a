"""Keeping a data set on disk between passes."""

import contextlib
import os
import pickle
import tempfile
from collections.abc import Iterator
from typing import Any

from onad_cli.core.errors import OnadError


class Spool:
    """A list on disk, in a file that has no name and is gone when the process is."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()
        self._sizes: list[int] = []

    def append(self, item: Any) -> None:
        data = pickle.dumps(item, protocol=4)
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            problem = f"cannot spool the input in {tempfile.gettempdir()}: {error.strerror}"
            raise OnadError(f"{problem}; set TMPDIR to a larger disk") from None
        self._sizes.append(len(data))

    def __iter__(self) -> Iterator[Any]:
        offset = 0
        for size in self._sizes:
            yield pickle.loads(os.pread(self._file.fileno(), size, offset))
            offset += size

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
