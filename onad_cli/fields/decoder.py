"""From records to the batch that a pipeline takes, by the fields that its config names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.batch import Batch, Column, numeric
from onad_cli.core.names import is_glob, matching
from onad_cli.core.templates import TEMPLATE_ID
from onad_cli.fields.field_names import is_bookkeeping
from onad_cli.fields.notation import read_numbers
from onad_cli.fields.spelling import Spellings, composed, respelt, spellings_of
from onad_cli.fields.values import (
    NUMBER_PROBLEMS,
    Problem,
    problems_in,
    read_labels,
    read_meters,
    read_times,
    time_problems,
)
from onad_cli.formats.numbers import MISSING, UNREADABLE
from onad_cli.formats.records import Records
from onad_cli.formats.times import REPEATED
from onad_cli.numerics.arrays import Bytes, Floats, Ints


@dataclass
class Decoded:
    batch: Batch
    problems: list[Problem] = field(default_factory=list)
    absent: tuple[str, ...] = ()
    """Features and keys that no record of the block has."""
    unused: tuple[str, ...] = ()
    repeated: Ints | None = None
    """The rows whose time lies in an hour that the clocks repeat."""


class _Binding(NamedTuple):
    fields: tuple[str, ...]
    spellings: Spellings
    absent: tuple[str, ...]
    unused: tuple[str, ...]
    in_order: list[str]
    """Fields whose numbers stand for the features, in a record that has none of those."""
    is_respelt: bool


class Decoder:
    """Safe to call from several threads. `other_fields` are known, and stand for no other."""

    def __init__(
        self,
        settings: Input,
        columns: Sequence[Column],
        other_fields: Collection[str],
        times: bool,
        labels: bool,
    ) -> None:
        self._settings, self._distinct = settings, frozenset(other_fields)
        self._numbers = [column.name for column in numeric(columns)]
        self._texts = [column.name for column in columns if column.kind != "number"]
        self._time = settings.time if times else None
        self._label = settings.label if labels else None
        self._features = [column.name for column in columns]
        self._has_names = not all(name.isdigit() for name in self._features)
        scales = [settings.scales.get(name, 1.0) for name in self._numbers]
        self._scales = np.array(scales) if set(scales) - {1.0} else None
        self._last: _Binding | None = None

    def _bind(self, records: Records) -> _Binding:
        fields, last, settings = records.fields, self._last, self._settings
        if last and last.fields == fields:
            return last
        keys = (name for name in settings.group_by if not (is_glob(name) or name == TEMPLATE_ID))
        needed = [*self._features, *keys]
        names = (*needed, *filter(None, (settings.time, settings.label)))
        spellings = spellings_of(names, fields, self._distinct)
        used = {field for own in spellings.values() for field in own}
        used |= {f for name in settings.group_by if is_glob(name) for f in matching(name, fields)}
        spare = [field for field in fields if field not in used]
        # Where the model or the input has no names, the features are the numbers, in order.
        in_order = [f for f in spare if (f.isdigit() if self._has_names else not is_bookkeeping(f))]
        if records.has_fixed_fields:
            if not any(spellings[name] for name in self._features):
                spellings = spellings | self._by_position(records, in_order)
            in_order = []
        elif self._texts:
            in_order = []
        absent = tuple(name for name in needed if not (spellings[name] or in_order))
        used = {*in_order, *(field for own in spellings.values() for field in own)}
        unused = tuple(field for field in spare if field not in used)
        is_respelt = respelt(records, spellings) is not records
        binding = _Binding(fields, spellings, absent, unused, in_order, is_respelt)
        self._last = binding if len(records) else last
        return binding

    def _by_position(self, records: Records, spare: list[str]) -> Spellings:
        if not records.is_positional:
            has_numbers = (records.numbers(spare)[1] != UNREADABLE).all(axis=0)
            spare = [] if self._has_names else list(compress(spare, has_numbers))
        if len(spare) != len(self._features):
            return {}
        return {name: [field] for name, field in zip(self._features, spare, strict=True)}

    def decode(self, records: Records) -> Decoded:
        binding = self._bind(records)
        records = respelt(records, binding.spellings) if binding.is_respelt else records
        values, status = read_numbers(records, self._numbers, self._settings, are_numeric=True)
        if binding.in_order:
            _fill_in_order(values, status, records.numbers(binding.in_order)[0])
        batch, problems = Batch.of(values), []
        if self._scales is not None:
            with np.errstate(over="ignore"):
                batch.values = np.clip(values / self._scales, -1e308, 1e308)
                batch.scales = self._scales
        if np.count_nonzero(status) and status.max() > MISSING:
            for column in np.flatnonzero(status.max(axis=0) > MISSING).tolist():
                name = self._numbers[column]
                problems += problems_in(records, name, status[:, column], NUMBER_PROBLEMS)
        batch.texts = {name: composed(records.text(name)) for name in self._texts}
        batch.keys = tuple(composed(records.key_part(name)) for name in self._settings.group_by)
        if self._settings.metric_type:
            batch.meters = read_meters(records, self._settings.metric_type)
        repeated = None
        if self._time:
            batch.time, status = read_times(records, self._time, self._settings)
            problems += time_problems(records, self._time, status)
            repeated = (status == REPEATED).nonzero()[0]
        if self._label:
            batch.label, more = read_labels(records, self._label, self._settings.positive)
            problems += more
        return Decoded(batch, problems, binding.absent, binding.unused, repeated)


def _fill_in_order(values: Floats, status: Bytes, others: Floats) -> None:
    """In each record that has no feature, and just as many other numbers as there are features."""
    is_number = ~np.isnan(others)
    rows = (status == MISSING).all(axis=1) & (is_number.sum(axis=1) == values.shape[1])
    values[rows] = others[rows][is_number[rows]].reshape(-1, values.shape[1])
