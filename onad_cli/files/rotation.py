"""`--new-only`: which parts of which files are new, whatever rotation has done to them."""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.position import FINGERPRINT_BYTES, Position
from onad_cli.files.cursor import Cursor
from onad_cli.files.source import Resume, Source

_PACKED = r"(\.gz|\.zst)?"
_NUMBER_OR_DATE = r"[-._](\d[-\d._T]*?|old)"
_CLOSED_AFTER_SECONDS = 3600
_MOST_ATTEMPTS = 20


@dataclass
class _File:
    log: str
    path: str
    source: Source
    head: bytes
    position: Position
    cursor: Cursor | None = None
    is_backlog: bool = False

    @property
    def is_rotated(self) -> bool:
        return self.path != self.log

    @property
    def stamp(self) -> str:
        return f"{self.source.status.st_size} bytes at {self.source.status.st_mtime_ns}"

    @property
    def is_finished(self) -> bool:
        return self.is_backlog or bool(self.cursor and self.cursor.finished == self.stamp)


def _rotated_from(log: str, name: str) -> bool:
    """`app.log.1`, `app.log.2.gz`, `app.log-20270101` and `app.1.log` all come from `app.log`."""
    whole = Path(log)
    stem, suffix = re.escape(whole.stem), re.escape(whole.suffix)
    # A plain `app-2.log` is more likely another log than a rotation.
    inside = r"(\.\d+|[-._]\d{4}-?\d\d-?\d\d[-\d._T]*?)"
    pattern = f"{stem}({suffix}{_NUMBER_OR_DATE}|{inside}{suffix}|{suffix}){_PACKED}"
    return name != whole.name and re.fullmatch(pattern, name) is not None


def _age_order(file: _File) -> tuple[bool, int, float, str]:
    """Oldest first: by descending generation number, else by time."""
    rest = Path(file.path).name.removeprefix(Path(file.log).stem)
    number = re.search(rf"\.(\d{{1,4}})({re.escape(Path(file.log).suffix)})?{_PACKED}$", rest)
    generation = -int(number[1]) if number else 0
    return not file.is_rotated, generation, file.source.status.st_mtime_ns, file.path


def _families(logs: Sequence[str]) -> dict[str, tuple[str, int]]:
    """Each file to consider, with its log and its inode."""
    listings = {folder: os.listdir(folder) for folder in {Path(log).parent for log in logs}}
    found: dict[str, str] = {}
    for log in sorted(logs, key=len):
        if found.setdefault(log, log) == log:
            folder, stem = Path(log).parent, Path(log).stem
            names = (n for n in listings[folder] if n.startswith(stem) and _rotated_from(log, n))
            found |= {str(folder / name): log for name in names}
    result = {}
    for path, log in found.items():
        # While a file is being compressed, the plain one is the whole one.
        is_twin = path.endswith((".gz", ".zst")) and path.rsplit(".", 1)[0] in found
        if not is_twin and Path(path).is_file():
            result[path] = log, Path(path).stat().st_ino
    return result


class Tracker:
    """Opens the files, each set to resume at its cursor, and follows their progress."""

    def __init__(
        self,
        paths: Sequence[str],
        cursors: Sequence[Cursor],
        encoding: str | None,
        notify: Callable[[str], None],
    ) -> None:
        names = {os.path.abspath(path): path for path in paths}
        self._encoding = encoding
        self._files = self._open(list(names), encoding)
        order = {log: place for place, log in enumerate(names)}
        self._files.sort(key=lambda file: (order[file.log], _age_order(file)))
        known_logs = {cursor.log for cursor in cursors}
        for log, name in names.items():
            if Path(log).exists() and not Path(log).is_file():
                raise UsageError(f"--new-only reads regular files, and {name} is not one")
            if log not in known_logs and not Path(log).exists():
                raise OnadError(f"cannot read {name}: No such file or directory")
        self._elsewhere = self._match(cursors, set(names), notify)
        for file in self._files:
            if not file.cursor and file.is_rotated and file.log not in known_logs:
                file.is_backlog = file.path not in names
                if file.is_backlog:
                    file.position = file.position.after(file.head, len(file.head), 1)
        self._skip_copies_in_progress()
        self._by_name = {file.source.name: file for file in self._files}

    @staticmethod
    def _open(logs: list[str], encoding: str | None) -> list[_File]:
        """One consistent view: try again if a rotation happens meanwhile."""
        for _ in range(_MOST_ATTEMPTS):
            files: list[_File] = []
            try:
                families = _families(logs)
                _allow_open_files(len(families))
                for path, (log, _) in families.items():
                    source = Source(path, encoding)
                    if source.magic == b"PAR1":
                        raise UsageError(f"--new-only reads text, and {path} is Parquet")
                    head = source.read_exactly(FINGERPRINT_BYTES)
                    files.append(_File(log, path, source, head, Position(path)))
                opened = {file.path: (file.log, file.source.status.st_ino) for file in files}
                if opened == _families(logs):
                    return files
            except FileNotFoundError:
                if missing := [log for log in logs if not Path(log).parent.is_dir()]:
                    raise OnadError(
                        f"cannot read {missing[0]}: No such file or directory"
                    ) from None
            for file in files:
                file.source.close()
        raise OnadError("the input files keep being renamed: try again")

    def _match(
        self, cursors: Sequence[Cursor], logs: set[str], notify: Callable[[str], None]
    ) -> list[Cursor]:
        """Give each cursor to its file. Returns those of logs that this run was not given."""
        elsewhere = []
        for cursor in sorted(cursors, key=lambda cursor: -cursor.offset):
            # Equal content is not proof between logs: another may start with the same lines.
            has_moved = cursor.log not in logs and not Path(cursor.log).exists()
            candidates = [
                file
                for file in self._files
                if not file.cursor and (file.log == cursor.log or (has_moved and cursor.offset))
            ]
            for file in sorted(candidates, key=lambda file: file.path != cursor.path):
                if not cursor.offset and file.path != cursor.path:
                    continue
                if position := cursor.locate(file.source, file.head, file.stamp):
                    file.cursor, file.position, file.is_backlog = (
                        cursor,
                        position,
                        cursor.is_backlog,
                    )
                    break
            else:
                if cursor.log not in logs:
                    elsewhere += [cursor] if not has_moved else []
                elif not (cursor.finished or cursor.is_backlog) and cursor.offset:
                    self._search_folder(cursor, notify)
        return elsewhere

    def _search_folder(self, cursor: Cursor, notify: Callable[[str], None]) -> None:
        """The file was rotated to a name that we cannot guess, or it is gone."""
        taken, log = {file.path for file in self._files}, Path(cursor.log)
        for path in sorted(log.parent.iterdir()):
            if path.name.startswith(log.name) and str(path) not in taken and path.is_file():
                try:
                    source = Source(str(path), self._encoding)
                    head = source.read_exactly(FINGERPRINT_BYTES)
                    position = cursor.locate(source, head, "unknown")
                except (OSError, OnadError):
                    continue
                if position:
                    file = _File(cursor.log, str(path), source, head, position, cursor)
                    logs = [each.log for each in self._files]
                    self._files.insert(logs.index(file.log) if file.log in logs else 0, file)
                    return
                source.close()
        gone = f"{cursor.path} was truncated, replaced or removed, and no rotated copy was found"
        notify(f"{gone}: any lines after line {cursor.line - 1:,} are lost")

    def _skip_copies_in_progress(self) -> None:
        """Between the copy and the truncation of copytruncate, the same lines are in two files."""
        live = {file.log: file for file in self._files if not file.is_rotated}
        for copy in [file for file in self._files if file.is_rotated and not file.is_finished]:
            original, size = live.get(copy.log), copy.source.status.st_size
            if copy.cursor or not original or copy.source.is_compressed:
                continue
            places = {0, max(size - FINGERPRINT_BYTES, 0)}
            length = min(size, FINGERPRINT_BYTES)
            ours, theirs = (
                [os.pread(file.source.file.fileno(), length, place) for place in places]
                for file in (copy, original)
            )
            if ours == theirs:
                self._files.remove(copy)
                copy.source.close()

    def sources(self) -> list[Source]:
        """The files that may hold something new, oldest first within each log."""
        result = []
        for file in self._files:
            if file.is_finished:
                file.source.close()
                continue
            source, age = file.source, time.time() - file.source.status.st_mtime
            is_closed = source.is_compressed or (file.is_rotated and age > _CLOSED_AFTER_SECONDS)
            start = file.position
            if not start.columns:
                earlier = [f.position.columns for f in self._files if f.log == file.log]
                source.earlier_columns = next((each for each in reversed(earlier) if each), ())
            source.seek(0)
            source.resume = Resume(start, not is_closed, file.is_rotated)
            result.append(source)
        return result

    def advance(self, position: Position) -> None:
        """Everything before this position has been written."""
        file = self._by_name[position.source]
        if position.offset >= file.position.offset:
            file.position = position

    def cursors(self, is_complete: bool) -> list[Cursor]:
        """`is_complete` says that all that was read has been written."""
        result = list(self._elsewhere)
        for file in self._files:
            if file.cursor and file.is_finished:
                result.append(replace(file.cursor, log=file.log, path=file.path))
                continue
            source = file.source
            at_end = source.is_compressed or file.position.offset >= source.status.st_size
            is_done = is_complete and at_end and (file.is_rotated or source.is_compressed)
            finished = file.stamp if is_done else ""
            place = (file.position, file.log, file.path)
            result.append(Cursor.at(*place, is_backlog=file.is_backlog, finished=finished))
        return result


def _allow_open_files(count: int) -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count + 64:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count + 64, hard), hard))
