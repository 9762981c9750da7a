"""Why a record is an anomaly: the input fields to blame, and what was expected of them.

The detector says how much each of its columns is to blame, and each column knows its source
fields. Expected values are taken back through the transformers where these can be undone; for the
other fields, the recent mean or the most common category stands in.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onad_cli.alerting.bands import Bands
from onad_cli.core.batch import Batch, Column, numeric
from onad_cli.core.results import MOST_REASONS, Reason
from onad_cli.numerics.arrays import Array, Bytes, Flags, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, counts
from onad_cli.numerics.rounding import to_decimals
from onad_cli.numerics.words import WORD_BYTES, store_word, word_text, words
from onad_cli.stages.baseline import Baseline
from onad_cli.stages.chain import Chain
from onad_cli.stages.detector import Detection, Out, shares
from onad_cli.stages.fence import Fence
from onad_cli.stages.stage import Mode, Rows

_SMALLEST_SHARE = 0.1
_MOST_VOTES = 100
_LONGEST_VALUE = 200


class Majority(NamedTuple):
    """Boyer and Moore's vote, for each category field."""

    leader: Ints
    votes: Ints
    word: Bytes


@kernel
def _vote(
    m: Majority,
    column: int,
    slots: Ints,
    spans: tuple[Bytes, Ints, Ints],
    hashes: Ints,
    learn: Flags,
    wanted: Flags,
    out: Bytes,
) -> None:
    data, start, end = spans
    found = 0
    for row in range(len(slots)):
        slot = slots[row]
        if wanted[row]:
            store_word(m.word[slot, column], out[found])
            found += 1
        if not learn[row] or start[row] == end[row]:
            continue
        if not m.votes[slot, column] and m.leader[slot, column] != hashes[row]:
            m.leader[slot, column] = hashes[row]
            store_word(data[start[row] : end[row]], m.word[slot, column])
        change = 1 if m.leader[slot, column] == hashes[row] else -1
        m.votes[slot, column] = min(m.votes[slot, column] + change, _MOST_VOTES)


class Explainer(Keyed):
    def __init__(self, columns: Sequence[Column], chain: Chain) -> None:
        super().__init__()
        self._columns, self._chain = list(columns), chain
        self._numbers = np.flatnonzero([column.kind == "number" for column in columns])
        self._number_at = {column.name: at for at, column in enumerate(numeric(columns))}
        self._categories = [column.name for column in columns if column.kind == "category"]
        # No template is the expected one.
        if (message := chain.detector.context.message) in self._categories:
            self._categories.remove(message)
        self._baseline: Baseline | None = None
        if len(self._numbers) and not chain.is_traceable:
            self._fence = self.adopt("fence", Fence(len(self._numbers)))
            self._baseline = self.adopt("baseline", Baseline(len(self._numbers)))
        self._bands = self.adopt("bands", Bands(len(self._numbers)))
        if count := len(self._categories):
            self.declare(Majority, leader=counts(count), votes=counts(count), word=words(count))

    def compare(self, batch: Batch, learn: Flags, mode: Mode) -> Out | None:
        """Each number against its recent mean, if the detector cannot speak for all. It learns."""
        if not self._baseline:
            return None
        if mode.warming:
            self._fence.start(batch.slot, batch.values)
        bounded = self._fence.bound(batch.slot, batch.values, learn, mode.fitting)
        view = (batch.slot, batch.time, batch.label, batch.values, bounded, learn)
        return self._baseline.compare(Rows(*view, False, mode.fitting))

    def reasons(
        self, batch: Batch, detection: Detection, recent: Out | None, flagged: Flags, learn: Flags
    ) -> list[list[Reason]]:
        """Learn the batch's categories, and give the reasons for each flagged row."""
        rows = flagged.nonzero()[0]
        usual = self._usual_categories(batch, flagged, learn, len(rows))
        if not len(rows):
            return []
        oddness = np.ones((len(rows), len(self._columns)))
        if recent:
            oddness[:, self._numbers] = recent.blame[rows]
        with np.errstate(all="ignore"):
            blame, expected = self._chain.explain(detection, rows, oddness)
            if recent:
                expected = np.where(np.isfinite(expected), expected, recent.expected[rows])
            blame = np.minimum(blame, 1e300)
            portions = shares(np.where(blame.any(axis=1, keepdims=True), blame, oddness + 1e-9))
        reasons = self.worded(batch.take(rows), portions, expected, usual)
        if detection.details:
            for details, own in zip(map(detection.details, rows.tolist()), reasons, strict=True):
                for reason in (each for each in own if each["field"] in details):
                    reason["detail"] = details[reason["field"]]
        return reasons

    def band(
        self, batch: Batch, detection: Detection, recent: Out | None, calm: Flags, rate: float
    ) -> Floats:
        with np.errstate(all="ignore"):
            band = self._chain.band(detection)
            if recent:
                expected = np.where(np.isfinite(band.expected), band.expected, recent.expected)
                band = band._replace(expected=expected)
            found = self._bands.complete(band, batch.slot, batch.values, calm, rate)
            return found if batch.scales is None else found * batch.scales[:, None]

    def _usual_categories(
        self, batch: Batch, flagged: Flags, learn: Flags, count: int
    ) -> dict[str, Bytes]:
        usual = {}
        for column, name in enumerate(self._categories):
            text, usual[name] = batch.texts[name], np.empty((count, WORD_BYTES), np.uint8)
            _vote(
                self.model,
                column,
                batch.slot,
                text.spans,
                text.hashes(),
                learn,
                flagged,
                usual[name],
            )
        return usual

    def worded(
        self, batch: Batch, portions: Floats, expected: Floats, usual: dict[str, Bytes]
    ) -> list[list[Reason]]:
        values = batch.values
        if batch.scales is not None:
            values, expected = _in_units(values, batch.scales), expected * batch.scales
        worst = np.argsort(-portions, axis=1, kind="stable")[:, :MOST_REASONS]
        their_shares = np.take_along_axis(portions, worst, axis=1).round(3)
        is_given = their_shares >= _SMALLEST_SHARE
        is_given[:, 0] = True
        rows, fields = is_given.nonzero()[0], worst[is_given]
        found, normal = np.full((2, len(rows)), None)
        for field in np.unique(fields).tolist():
            name, own = self._columns[field].name, np.flatnonzero(fields == field)
            if (at := self._number_at.get(name)) is not None:
                numbers = values[rows[own], at]
                found[own] = _json_numbers(numbers)
                normal[own] = _json_numbers(_rounded(expected[rows[own], at], numbers))
                continue
            texts = batch.texts[name].take(rows[own]).strings()
            found[own] = [text[:_LONGEST_VALUE] or None for text in texts]
            if name in usual:
                normal[own] = [word_text(word) or None for word in usual[name][rows[own]]]
        parts = (each.tolist() for each in (fields, found, normal, their_shares[is_given]))
        reasons: list[Reason] = [
            {
                "field": self._columns[field].name,
                "value": value,
                "expected": usually,
                "share": share,
            }
            for field, value, usually, share in zip(*parts, strict=True)
        ]
        return [reasons[a:b] for a, b in pairwise([0, *is_given.sum(axis=1).cumsum().tolist()])]


def _in_units(values: Floats, scales: Floats) -> Floats:
    """Without the last digits, which the way there and back may have changed."""
    with np.errstate(over="ignore"):
        return np.char.mod("%.15g", values * scales).astype(float)


def _json_numbers(values: Floats) -> Array:
    """As objects: whole ones as `int`, and None for those that are not finite."""
    numbers: Array = np.where(np.isfinite(values), values.astype(object), np.array(None))
    is_whole = (np.abs(values) < 2**53) & (values == np.floor(values))
    numbers[is_whole] = values[is_whole].astype(np.int64).astype(object)
    return numbers


def _rounded(expected: Floats, values: Floats) -> Floats:
    """To six digits, or as many more as it takes to show three of its distance from the value."""
    with np.errstate(all="ignore"):
        ratio = np.abs(expected / (expected - values))
        digits = np.where((ratio > 1e3) & (ratio < np.inf), 3 + np.ceil(np.log10(ratio)), 6)
        return to_decimals(expected, digits - 1 - np.floor(np.log10(np.abs(expected))))
