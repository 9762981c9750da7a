"""Which logs a run follows, and which files may belong to each. Only names are looked at."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.names import is_glob
from onad_cli.files.compression import SUFFIXES
from onad_cli.files.cursor import Cursor
from onad_cli.files.log_names import evident_origin, follow_by_date, origins


@dataclass
class Log:
    """A path that is written to, and all that has been rotated from it."""

    path: str
    cursors: list[Cursor] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Besides its own."""
    paths: list[str] = field(default_factory=list)

    @property
    def live_cursor(self) -> Cursor | None:
        return next((cursor for cursor in self.cursors if cursor.is_live), None)


def _nearest(logs: Iterable[str], path: str) -> str | None:
    return max(logs, key=lambda log: len(os.path.commonpath([log, path])), default=None)


class Listing:
    def __init__(self, names: Sequence[str], cursors: Sequence[Cursor], strays: dict[str, str]):
        """`strays` are files, or folders, that have turned out to belong to a log."""
        folders = [os.path.abspath(name) for name in names if Path(name).is_dir()]
        self.named = {os.path.abspath(name): name for name in names if not Path(name).is_dir()}
        if not self.named and folders:
            raise UsageError(f"{names[0]} is a folder: name the log too, whose old files it holds")
        if not (names or cursors):
            raise UsageError("--new-only needs a log: the files named are onad's own")
        self._by_name: dict[str, list[str]] = {}
        for path in dict.fromkeys([*self.named, *(cursor.log for cursor in cursors)]):
            self._by_name.setdefault(Path(path).name, []).append(path)
        self._was = {cursor.path: cursor.log for cursor in cursors}
        self.elsewhere: list[Cursor] = []
        """The cursors of logs that are still there, and that this run was not given."""
        self.logs = self._logs(cursors)
        for log in self.logs.values():
            own = [path for path, owner in strays.items() if owner == log.path]
            known = [folder for cursor in log.cursors for folder in cursor.folders]
            more = [*known, *folders, *filter(os.path.isdir, own)]
            log.folders = [f for f in dict.fromkeys(more) if f != str(Path(log.path).parent)]
        self._add_files([path for path in strays if Path(path).is_file()], strays)

    def _root(self, path: str) -> str:
        """The log that a named or known path belongs to: itself, unless it looks rotated."""
        folder, name = os.path.split(path)
        for origin in origins(name):
            logs = self._by_name.get(origin, ())
            beside = str(Path(folder, origin))
            if log := (
                beside
                if beside in logs or (logs and Path(beside).exists())
                else _nearest(logs, path)
            ):
                return self._root(log)
        was = self._was.get(path, path)
        return str(Path(folder, evident_origin(name))) if was == path else was

    def _logs(self, cursors: Sequence[Cursor]) -> dict[str, Log]:
        """First come those that have left their path, or given way to a later date."""
        asked = {root: Log(root) for root in map(self._root, self.named)}
        vanished: dict[str, Log] = {}
        for cursor in cursors:
            root = self._root(cursor.log)
            if root in asked:
                asked[root].cursors.append(cursor)
            elif Path(cursor.log).exists() and not any(follow_by_date(root, n) for n in asked):
                self.elsewhere.append(cursor)
            else:
                vanished.setdefault(root, Log(root)).cursors.append(cursor)
        for path, name in list(self.named.items()):
            if Path(path).exists() and not Path(path).is_file():
                raise UsageError(f"--new-only reads regular files, and {name} is not one")
            if Path(path).exists() or asked[self._root(path)].cursors:
                continue
            # The shell passes on a pattern that matches nothing.
            if not (is_glob(name) and (cursors or len(self.named) > 1)):
                raise OnadError(f"cannot read {name}: No such file or directory")
            del self.named[path], asked[self._root(path)]
        return dict(sorted(vanished.items())) | asked

    def _add_files(self, stray_files: list[str], strays: dict[str, str]) -> None:
        owners = {path: self._root(path) for path in self.named}
        owners |= {path: strays[path] for path in stray_files}
        for log in self.logs.values():
            for cursor in log.cursors:
                owners.setdefault(cursor.path, log.path)
        others = {cursor.path for cursor in self.elsewhere}
        places: dict[str, dict[str, list[str]]] = {}
        for log in self.logs.values():
            for folder in (str(Path(log.path).parent), *log.folders):
                places.setdefault(folder, {}).setdefault(Path(log.path).name, []).append(log.path)
        for folder, logs in places.items():
            for name in _entries(folder):
                path = str(Path(folder, name))
                kin = next((logs[origin] for origin in origins(name) if origin in logs), ())
                if path not in others and (owner := _nearest(kin, path) or self._missed(path)):
                    owners.setdefault(path, owner)
        for path, owner in owners.items():
            if Path(path).is_file():
                self.logs[owner].paths.append(path)

    def _missed(self, path: str) -> str | None:
        """A dated log that was begun and packed between two runs follows the one that vanished."""
        if not path.endswith(SUFFIXES):
            return None
        gone = (
            log.path for log in self.logs.values() if log.live_cursor and log.path not in self.named
        )
        return max(
            (log for log in gone if any(follow_by_date(log, path, now) for now in self.named)),
            default=None,
        )

    def files(self) -> dict[str, int]:
        return {path: Path(path).stat().st_ino for log in self.logs.values() for path in log.paths}


def _entries(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def files_near(log: Log) -> Iterable[str]:
    """In its folders, and just below its own, but not beside another log of the same name."""
    home = Path(log.path).parent
    below = [home / name for name in _entries(str(home))]
    below = [folder for folder in below if not os.path.lexists(folder / Path(log.path).name)]
    for folder in (home, *map(Path, log.folders), *below):
        yield from filter(os.path.isfile, (str(folder / name) for name in _entries(str(folder))))
