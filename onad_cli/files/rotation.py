"""`--new-only`: which parts of which files are new, whatever rotation has done to them.

1. A file is known by its content, and is read on from the cursor that fits it.
2. A file that only repeats the start of another of its log is a copy, and is not read.
3. Any other file of the log is new, unless it was rotated before the log was first followed.
4. A cursor that fits no file is looked for nearby. If it is not found, a notice says so.

Names say where to look, and inodes settle what a few bytes cannot.
"""

import contextlib
import resource
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onad_cli.core.errors import OnadError
from onad_cli.files.compression import MAGIC_BYTES
from onad_cli.files.cursor import SECOND, Cursor, whole_seconds
from onad_cli.files.log_file import LogFile
from onad_cli.files.log_listing import Listing, Log, files_near
from onad_cli.files.log_names import oldest_first, origins, unpacked
from onad_cli.files.own_files import OwnFiles

_MOST_ATTEMPTS = 20
# copytruncate truncates as soon as it has copied; a copy of a log that is written on for longer
# than this is only a copy.
_COPYING_TIME = 600 * SECOND


@dataclass
class Family:
    log: Log
    files: list[LogFile] = field(default_factory=list)
    homeless: list[Cursor] = field(default_factory=list)
    """Cursors that fit no file."""

    @property
    def live(self) -> LogFile | None:
        return next((file for file in self.files if file.is_live), None)

    def unknown(self) -> list[LogFile]:
        return [file for file in self.files if not (file.cursor or file.skipped)]


class Survey:
    """One consistent view of the files, each with the place where its new lines begin."""

    def __init__(
        self,
        names: Sequence[str],
        cursors: Sequence[Cursor],
        encoding: str | None,
        ours: OwnFiles,
    ) -> None:
        self._encoding, self._ours = encoding, ours
        self._strays: dict[str, str] = {}
        self.families: list[Family] = []
        for _ in range(_MOST_ATTEMPTS):
            with contextlib.suppress(FileNotFoundError):
                strays = dict(self._strays)
                self.listing = Listing(names, cursors, strays)
                self._look()
                if strays == self._strays and self._is_current(Listing(names, cursors, strays)):
                    return
            for family in self.families:
                for file in family.files:
                    file.source.close()
        raise OnadError("the input files keep being renamed: try again")

    def _look(self) -> None:
        self.notices: list[str] = []
        self.by_old_path: dict[str, LogFile] = {}
        self._inodes = self.listing.files()
        _allow_open_files(len(self._inodes))
        self.families = [Family(log) for log in self.listing.logs.values()]
        for family in self.families:
            self._open(family)
            _leave_out_half_packed(family)
            self._match(family)
        for family in self.families:
            if family.log.path not in self.listing.named:
                self._follow_move(family)
        for family in self.families:
            self._skip_copies(family)
            self._skip_backlog(family)
            for cursor in family.homeless:
                self._account_for(family, cursor)
            self._look_below(family)
            self._order(family)

    def _is_current(self, again: Listing) -> bool:
        files = [file for family in self.families for file in family.files]
        return again.files() == self._inodes and not any(
            file.source.status.st_ino != self._inodes[file.path] or file.source.is_truncated()
            for file in files
        )

    def _open(self, family: Family) -> None:
        """The live file first: if it has just been truncated, its copy is then whole."""
        log, live_cursor = family.log, family.log.live_cursor
        for path in sorted(log.paths, key=lambda path: path != log.path):
            if path in self._ours:
                continue
            try:
                family.files.append(LogFile(log.path, path, self._encoding))
            except PermissionError as error:
                if path in self.listing.named:
                    raise
                if live_cursor and Path(path).stat().st_mtime_ns > live_cursor.modified:
                    self.notices.append(f"cannot read {path}: {error.strerror}")

    def _match(self, family: Family) -> None:
        """Rule 1. Each cursor tries the file that it was left in. Of the rest, those of skipped
        files choose first, and then the furthest."""
        by_inode, waiting = {file.inode: file for file in family.files}, []
        for cursor in family.log.cursors:
            own = by_inode.get(cursor.inode)
            if own and not own.cursor and own.stamp == cursor.finished:
                self._give(cursor, own)
            elif not (own and not own.cursor and self._place(cursor, [own])):
                waiting.append(cursor)
        for cursor in sorted(waiting, key=lambda c: (not c.skipped, -c.offset, -c.head_size)):
            unknown = [file for file in family.unknown() if cursor.is_live or not file.is_live]
            # A copy takes its original's place when that is gone, as after copytruncate.
            copies = [f for f in family.files if f.cursor and f.cursor.original == cursor.path]
            if not (self._place(cursor, unknown) or self._place(cursor, copies)):
                family.homeless.append(cursor)
        for file in family.files:
            file.original = self.by_old_path.get(file.cursor.original if file.cursor else "")

    def _place(self, cursor: Cursor, candidates: list[LogFile]) -> LogFile | None:
        def doubt(file: LogFile) -> tuple[bool, ...]:
            is_replaced = file.is_live and bool(cursor.inode)
            is_changed = whole_seconds(file.modified) != whole_seconds(cursor.modified)
            return is_replaced, is_changed, file.path != cursor.path

        for file in sorted(candidates, key=doubt):
            if _fits(cursor, file):
                self._give(cursor, file)
                file.position = file.locate(cursor) or file.position
                return file
        return None

    def _give(self, cursor: Cursor, file: LogFile) -> None:
        file.cursor, file.skipped = cursor, cursor.skipped
        file.copied = cursor.copied if file.is_live else 0
        file.position = replace(file.position, columns=cursor.columns, format=cursor.format)
        self.by_old_path[cursor.path] = file

    def _follow_move(self, family: Family) -> None:
        """A log that has left its path may be one that is new to us, as on another host."""
        for cursor in [cursor for cursor in family.homeless if cursor.offset]:
            for other in self.families:
                candidates = [f for f in other.unknown() if not (cursor.skipped and f.is_live)]
                if other is not family and self._place(cursor, candidates):
                    family.homeless.remove(cursor)
                    other.log.cursors.append(cursor)
                    break

    def _skip_copies(self, family: Family) -> None:
        """Rule 2. What was read of a copy has been read of its original."""
        changed = [f for f in family.files if not (f.is_live or f.is_finished) and f.head]
        # Of two that are alike, the one that is unknown or is being packed gives way.
        for file in sorted(changed, key=lambda f: (bool(f.cursor), not f.source.is_compressed)):
            for other in family.files:
                if other is file or other.skipped == "copy" or _are_distinct(file, other):
                    continue
                if file.is_copy_of(other):
                    if file.cursor:
                        self._place(file.cursor, [other])
                    file.cursor, file.skipped, file.original = None, "copy", other
                    other.copied = file.modified if other.is_live else 0
                    break

    def _skip_backlog(self, family: Family) -> None:
        """Rule 3. It holds for a folder of old files too, when that is first looked into."""
        log, live_cursor = family.log, family.log.live_cursor
        is_followed = live_cursor or (log.cursors and log.path in self.listing.named)
        for file in family.unknown():
            if file.is_live or file.path in self.listing.named:
                continue
            is_watched = str(Path(file.path).parent) in (
                str(Path(log.path).parent),
                *(folder for cursor in log.cursors for folder in cursor.folders),
            )
            if live_cursor and not live_cursor.inode and live_cursor.head_size:
                # A state of format 1 knows only files that are named and packed in the usual ways.
                is_usual = Path(file.path).name.startswith(Path(log.path).name)
                is_watched &= is_usual and not file.path.endswith((".xz", ".bz2"))
            is_old = live_cursor and file.modified < live_cursor.modified
            if not is_followed or (is_old and not is_watched):
                file.skipped = "backlog"

    def _account_for(self, family: Family, cursor: Cursor) -> None:
        """Rule 4."""
        live, rotated = family.live, [file for file in family.unknown() if not file.is_live]
        if wreck := next((file for file in rotated if file.is_wreck_of(cursor)), None):
            wreck.skipped = "backlog"
            if not (cursor.finished or cursor.skipped):
                damaged = f"{wreck.path} is damaged ({wreck.source.damage})"
                self.notices.append(f"{damaged}: {cursor.loss}")
            return
        if cursor.finished or cursor.skipped:
            return
        is_unread = not (cursor.is_live or cursor.offset)
        if is_unread and any(file.locate(cursor) for file in family.files if not file.is_live):
            return
        if not cursor.head_size and (
            not cursor.inode or any(_may_follow_empty(cursor, file) for file in rotated)
        ):
            return
        is_copied = cursor.copied and cursor.modified - cursor.copied < _COPYING_TIME
        if is_copied and live and live.inode == cursor.inode:
            return
        if self._find_stray(family.log, cursor):
            return
        if not (cursor.was_idle and family.log.path not in self.listing.named):
            gone = (
                f"{cursor.path} was truncated, replaced or removed, and no rotated copy was found"
            )
            self.notices.append(f"{gone}: {cursor.loss}")

    def _look_below(self, family: Family) -> None:
        """A cursor can fit though its file has gone elsewhere: it fits a stale copy, and if it
        has read nothing, it fits the same log after a truncation."""
        cursor = family.log.live_cursor
        file = cursor and self.by_old_path.get(cursor.path)
        if (
            cursor
            and file
            and file.modified != cursor.modified
            and (file.inode != cursor.inode or not cursor.offset)
        ):
            self._find_stray(family.log, cursor)

    def _find_stray(self, log: Log, cursor: Cursor) -> bool:
        """A file that was renamed in a way that we cannot guess, or moved to a folder below."""
        taken = {*self._inodes, *(other.path for other in self.listing.elsewhere)}
        for path in files_near(log):
            with contextlib.suppress(OSError, OnadError):
                name, inode = Path(path).name, f"{Path(path).stat().st_ino}:"
                is_kin = Path(log.path).name in origins(name)
                is_near = name.startswith(Path(log.path).name) or cursor.inode.startswith(inode)
                if path in taken or not (is_kin or is_near) or path in self._ours:
                    continue
                file = LogFile(log.path, path, self._encoding)
                with file.source.file:
                    follows = is_kin and not cursor.offset and file.modified >= cursor.modified
                    if follows or _fits(cursor, file):
                        self._strays[str(Path(path).parent) if is_kin else path] = log.path
                        return True
        return False

    def _order(self, family: Family) -> None:
        """Files seen before, as they were; then the other rotated ones; then the live one."""
        rank = {cursor.path: at for at, cursor in enumerate(family.log.cursors)}
        rotated = [file for file in family.files if not file.is_live]
        known = [file for file in rotated if file.cursor and not file.skipped]
        known.sort(key=lambda file: rank[file.cursor.path if file.cursor else ""])
        new = [file for file in rotated if not (file.cursor or file.skipped)]
        if known and any(_was_copied_from(known[-1], file) for file in new):
            new.append(known.pop())
        new = new and oldest_first(new, family.log.path, known[-1] if known else None)
        skipped = [file for file in rotated if file.skipped]
        family.files = [*skipped, *known, *new, *filter(None, [family.live])]


def _leave_out_half_packed(family: Family) -> None:
    """Beside its plain twin, a packed file that gives nothing yet is still being written."""
    paths = {file.path for file in family.files}
    for file in list(family.files):
        if unpacked(file.path) in paths - {file.path} and len(file.head) < MAGIC_BYTES:
            family.files.remove(file)


def _are_distinct(file: LogFile, other: LogFile) -> bool:
    """Whatever they hold: a log that was rotated while small may start as the next one does."""
    if not file.cursor or other.cursor:
        return bool(file.cursor)
    may_be_stale_copy = file.cursor.is_live and file.cursor.inode != file.inode
    return file.is_short and (other.is_live or not may_be_stale_copy)


def _fits(cursor: Cursor, file: LogFile) -> bool:
    if cursor.skipped:
        return file.is_sampled_by(cursor)
    if not cursor.head_size:
        # An empty file has no content to be known by. One that is empty again has changed.
        is_emptied = file.is_live and not file.head and file.modified != cursor.modified
        return file.inode == cursor.inode and not is_emptied
    if not cursor.offset and cursor.inode not in ("", file.inode):
        # It may know no more than a header, with which any file of the log starts.
        is_longer = len(file.head) > cursor.head_size and not cursor.is_live
        return not (file.is_live or is_longer) and bool(file.locate(cursor))
    return bool(file.locate(cursor))


def _was_copied_from(original: LogFile, file: LogFile) -> bool:
    """A log that was seen empty may have been filled, copied and truncated before its renaming."""
    cursor = original.cursor
    was_empty = bool(cursor and cursor.is_live and not cursor.head_size)
    return was_empty and file.modified < original.modified


def _may_follow_empty(cursor: Cursor, file: LogFile) -> bool:
    return bool(file.head) or whole_seconds(file.modified) >= whole_seconds(cursor.modified)


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count + 64:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count + 64, hard), hard))
