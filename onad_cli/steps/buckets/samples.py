"""What buckets need of a block of records. Any thread may read it."""

from typing import NamedTuple

import numpy as np

from onad_cli.config.measures import GRAVE_LEVELS, Measure
from onad_cli.config.settings import Config
from onad_cli.core.names import fits
from onad_cli.core.text import Text, key_hashes
from onad_cli.fields.notation import read_numbers
from onad_cli.fields.roles import key_parts, labels_of
from onad_cli.fields.spelling import in_any_case
from onad_cli.fields.values import NUMBER_PROBLEMS, Problem, problems_in, read_times, time_problems
from onad_cli.formats.numbers import MISSING
from onad_cli.formats.records import Records
from onad_cli.formats.times import REPEATED
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.steps.templates.levels import are_error_levels


class Samples(NamedTuple):
    times: Floats
    keys: Ints
    key_parts: tuple[Text, ...]
    values: Floats
    """The `numbers`, then 1 or 0 for each of the `tests`, then any label."""
    hashes: list[Ints]
    """For each of the `distinct` fields; 0 where it is missing."""
    problems: list[Problem]
    repeated: Ints


class SampleReader:
    def __init__(self, config: Config) -> None:
        self._settings, measures = config.input, config.buckets.measure
        self.numbers = list(dict.fromkeys(m.field for m in measures if m.reads_numbers))
        self.tests = [each for each in measures if each.glob is not None]
        self.distinct = [each.field for each in measures if each.function == "distinct"]
        self.width = len(self.numbers) + len(self.tests) + 1
        self._fields = list(dict.fromkeys(each.field for each in measures if each.field))

    def read(self, records: Records) -> Samples:
        settings, spelt = self._settings, in_any_case(records, self._fields)
        timed = in_any_case(records, [time := settings.time or ""])
        times, time_status = read_times(timed, time, settings)
        problems = time_problems(timed, time, time_status)
        parts = key_parts(records, settings.group_by)
        values, status = read_numbers(spelt, self.numbers, settings, are_numeric=True)
        for at in np.flatnonzero(status.max(axis=0) > MISSING) if status.any() else ():
            problems += problems_in(spelt, self.numbers[at], status[:, at], NUMBER_PROBLEMS)
        more = [_passes(each, spelt.text(each.field)) for each in self.tests]
        if settings.label:
            labels, unread = labels_of(records, settings)
            more, problems = [*more, labels], problems + unread
        hashes = [t.hashes() * (t.end > t.start) for t in map(spelt.text, self.distinct)]
        keys = key_hashes(parts) if parts else np.zeros(len(records), np.int64)
        return Samples(
            times,
            keys,
            parts,
            np.column_stack([values, *more]) if more else values,
            hashes,
            problems,
            np.flatnonzero(time_status == REPEATED),
        )


def _passes(test: Measure, text: Text) -> Floats:
    if test.glob == GRAVE_LEVELS:
        return are_error_levels(text).astype(float)
    names, codes = text.distinct()
    # CSV writes a boolean in any letter case.
    is_flag = test.glob in ("true", "false")
    glob = test.glob or ""
    found = [fits(glob, n.lower() if is_flag else n) and (bool(n) or not glob) for n in names]
    return np.array(found, float)[codes]
