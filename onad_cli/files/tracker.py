"""Reading what a survey found to be new, and keeping the cursors up to date."""

import time
from collections.abc import Iterator, Sequence
from itertools import accumulate

from onad_cli.core.errors import Notify, listing
from onad_cli.core.position import Position
from onad_cli.files.cursor import Cursor, lost_from
from onad_cli.files.journal import Look, Stretch
from onad_cli.files.log_file import LogFile
from onad_cli.files.own_files import OwnFiles
from onad_cli.files.rotation import Survey
from onad_cli.files.source import Resume, Source

# A writer that has not reopened its log an hour after a rotation is taken to have finished.
_CLOSED_AFTER_SECONDS = 3600
# Some writers flush a buffer every few seconds.
_AT_REST_AFTER_SECONDS = 5


class Tracker:
    """`replay` is what a killed run set out to read. That comes first, in the same order, so that
    its output recurs however the files have grown since."""

    def __init__(
        self,
        names: Sequence[str],
        cursors: Sequence[Cursor],
        replay: Sequence[Stretch],
        encoding: str | None,
        ours: OwnFiles,
        notify: Notify,
    ) -> None:
        self._now = time.time()
        self._survey, self._notify = Survey(names, cursors, encoding, ours), notify
        for notice in self._survey.notices:
            notify(notice)
        families = self._survey.families
        self._files = {file.path: file for family in families for file in family.files}
        found = [(self._survey.by_old_path.get(each.path), each) for each in replay]
        plan = [each._replace(path=file.path) for file, each in found if file]
        plan += map(_stretch_of, self._files.values())
        self.plan = [s for s in dict.fromkeys(plan) if _has_more(self._files[s.path], s)]
        self._resumes: dict[str, Resume] = {}
        self._first = {each.path: self._files[each.path].position.line for each in self.plan}

    @property
    def has_news(self) -> bool:
        """Whether the survey learned anything that a later one could not."""
        files = self._files.values()
        return bool(self._survey.notices) or any(not file.cursor for file in files)

    def starts(self) -> str:
        """Where this run reads from, in words."""
        return listing((f"{path} from line {line:,}" for path, line in self._first.items()), 5)

    def look(self) -> Look:
        written = (
            f.source.status.st_mtime for f in self._files.values() if f.head and not f.skipped
        )
        return Look(self._now, max(written, default=0.0), self.plan[-1] if self.plan else None)

    def sources(self, looks: Sequence[Look]) -> Iterator[Source | Look]:
        """Each must be read before the next is asked for. Each look follows what it led to."""
        # A file may have been renamed since.
        ends = {each[1:]: at for at, each in enumerate(self.plan)}
        places = list(
            accumulate((ends.get(each.after[1:], -1) if each.after else -1 for each in looks), max)
        )
        yield from (each for each, place in zip(looks, places, strict=True) if place < 0)
        for at, stretch in enumerate(self.plan):
            file, is_named = self._files[stretch.path], stretch.path in self._survey.listing.named
            source, start, earlier = file.source, self._reached(file), self._earlier(file)
            source.resume = None
            source.seek(0)
            how = (stretch.end, stretch.may_grow, stretch.is_rotated, is_named, earlier)
            source.resume = self._resumes[file.path] = Resume(start, *how, _is_at_rest(file))
            if source.has_hole and not start.offset:
                cause = "it was truncated under a writer that does not append"
                self._notify(f"{file.path} starts with NUL bytes, which are skipped: {cause}")
            yield source
            source.resume = None
            if source.damage:
                reached = self._reached(file)
                lost = lost_from(reached.offset, reached.line)
                self._notify(f"{file.path} is damaged ({source.damage}): {lost}")
            yield from (each for each, place in zip(looks, places, strict=True) if place == at)

    def _reached(self, file: LogFile) -> Position:
        return self._resumes[file.path].position if file.path in self._resumes else file.position

    def _earlier(self, file: LogFile) -> Position:
        """The log's last file before this one that had a format; failing that, what it had."""
        cursors = self._survey.listing.logs[file.log].cursors
        known = [Position(c.path, columns=c.columns, format=c.format) for c in cursors]
        for other in self._files.values():
            if other is file:
                break
            known += [self._reached(other)] * (other.log == file.log)
        return next((p for p in reversed(known) if p.format or p.columns), file.position)

    def advance(self, position: Position) -> None:
        """Everything before this position has been written."""
        file = self._files[position.source]
        if position.offset >= file.position.offset:
            file.position = position

    def cursors(self, is_complete: bool) -> list[Cursor]:
        """`is_complete` says that the plan has been read, and all of it written."""
        result = list(self._survey.listing.elsewhere)
        for family in self._survey.families:
            log = family.log
            for file in family.files:
                resume = self._resumes.get(file.path)
                is_done = is_complete and (not resume or resume.is_read_through)
                # An empty rotated file has nothing to be known by, and nothing to be read twice.
                if file.is_live or file.is_finished or file.head:
                    result.append(file.as_cursor(is_done, log.folders))
            is_expected = log.path in self._survey.listing.named or (
                log.live_cursor and family.files
            )
            if is_expected and not family.live:
                nothing = Position(log.path)
                result.append(Cursor.at(nothing, log.path, log.path, folders=tuple(log.folders)))
        return result


def _stretch_of(file: LogFile) -> Stretch:
    is_old = time.time() - file.source.status.st_mtime > _CLOSED_AFTER_SECONDS
    is_closed = file.source.is_compressed or (is_old and not file.is_live)
    return Stretch(file.path, file.source.size, not is_closed, not file.is_live)


def _is_at_rest(file: LogFile) -> bool:
    is_old = time.time() - file.source.status.st_mtime > _AT_REST_AFTER_SECONDS
    return is_old or not file.is_live or bool(file.cursor and file.cursor.modified == file.modified)


def _has_more(file: LogFile, stretch: Stretch) -> bool:
    is_reached = file.source.is_verbatim and file.position.offset >= (stretch.end or 0)
    return not (file.is_finished or (is_reached and stretch.end is not None))
