"""Seeded property tests of framing, cell parsing and the state loader.

CI runs them a second time with bounds checks. For a longer search:
ONAD_EXAMPLES=20000 NUMBA_BOUNDSCHECK=1 pytest tests/test_properties.py
"""

import contextlib
import csv
import io
import os
from datetime import UTC, datetime

import numpy as np
import pytest
import yaml
from harness import blocks_of, cut, jsonl, new_model, output_of, seeded
from hypothesis import given, settings
from hypothesis import strategies as st
from stage_examples import CONFIGS, mixed_records

from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError
from onad_cli.core.text import Text
from onad_cli.formats.numbers import POINT, parse_numbers
from onad_cli.formats.times import parse_times
from onad_cli.numerics.counting import count_up
from onad_cli.state import document

PIECES = [
    *(b",", b";", b"\t", b'"', b"\n", b"\r\n", b"\r", b" ", b"\xff", b"\xef\xbb\xbf", b"\0", b"#"),
    *(b"a", b"b", b"1", b"2.5", b"-", b"e", b"NaN", b"2026-01-02", b"{", b"}", b"[", b"]", b":"),
    *(b"a,b\n", b"1,2\n", b'{"a":1}\n', b'{"a":{"b":[1,"x"]}}\n', b"[1,2]\n", b'"\\ud800"'),
]
messy = st.lists(st.sampled_from(PIECES), max_size=40).map(b"".join)
starts = st.sampled_from([b"a,b\n1,2\n", b'{"a":1}\n'])
sizes = st.lists(st.integers(1, 9), min_size=1, max_size=5)


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_are_checked():
    with pytest.raises(IndexError):
        count_up(np.zeros(1, np.int64), np.array([1]), np.array([True]))


def outcome(data, sizes):
    try:
        blocks = list(blocks_of(cut(data, sizes)))
    except OnadError as error:
        return str(error)
    rejects = [reject for block in blocks for reject in block.rejects]
    rows = [pair for b in blocks for pair in zip(b.lines.tolist(), b.flat(), strict=True)]
    return rows, rejects


@seeded
@given(st.just(b"") | starts, messy, sizes)
def test_any_cut_of_the_bytes_gives_the_same_records(start, data, sizes):
    assert outcome(start + data, sizes) == outcome(start + data, [10**6])


@seeded
@given(st.just(b"") | starts.map(lambda start: start + start[-8:].splitlines(True)[-1] * 35), messy)
def test_no_input_gives_a_traceback(start, data):
    with contextlib.suppress(OnadError):
        output_of(new_model(), start + data)


@seeded
@given(starts, messy)
def test_every_line_is_a_record_a_reject_a_header_or_blank(start, data):
    rest = bytearray(start + data)
    for block in blocks_of([bytes(rest)]):
        spans = block.spans
        for first, stop in zip(spans.start, spans.stop, strict=True):
            rest[spans.origin.offset + first : spans.origin.offset + stop] = bytes(stop - first)
        for reject in block.rejects:
            first = sum(len(line) + 1 for line in (start + data).split(b"\n")[: reject.line - 1])
            assert rest[first : first + len(reject.data)] == reject.data
            rest[first : first + len(reject.data)] = bytes(len(reject.data))
    assert set(rest.replace(b"\xef\xbb\xbf", b"").replace(b"a,b", b"")) <= set(b'\0\r\n\t ,"ab')


cells = st.text('xy1 ,"\r\n;é', max_size=6)


@seeded
@given(st.lists(st.tuples(cells, cells), max_size=8), st.sampled_from(["\r\n", "\n"]), sizes)
def test_csv_cells_agree_with_the_csv_module(rows, line_end, sizes):
    text = io.StringIO()
    quoting = csv.QUOTE_MINIMAL if line_end == "\r\n" else csv.QUOTE_ALL
    writer = csv.writer(text, lineterminator=line_end, quoting=quoting)
    writer.writerows([("n", "a", "b"), *((7, *row) for row in rows)])
    blocks = blocks_of(cut(text.getvalue().encode(), sizes), Input(delimiter=",", header=True))
    found = [
        row for b in blocks for row in zip(*(b.verbatim(n).strings() for n in "ab"), strict=True)
    ]
    assert found == rows


@seeded
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.floats(-1e4, 1e4), max_size=30)
)
def test_numbers_equal_pythons_bit_for_bit(numbers):
    cells = [form % n for n in numbers for form in ("%r", "%.18e", "%.3f", "%.25g", "%.17g")]
    expected = [value if np.isfinite(value := float(cell)) else np.nan for cell in cells]
    np.testing.assert_array_equal(parse_numbers(Text.of(cells), POINT)[0], expected)


@seeded
@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.timezones()))
def test_times_equal_pythons(moment):
    moment = moment if moment.utcoffset().seconds % 60 == 0 else moment.astimezone(UTC)
    found = parse_times(Text.of([moment.isoformat()]), None, None)[0][0]
    assert abs(found - moment.timestamp()) < 2e-6


DATA = jsonl(mixed_records(120))
_exports = {}


def export_of(name):
    if name not in _exports:
        output_of(model := new_model(CONFIGS[name]), DATA)
        _exports[name] = b"".join(document.exported(model))
    return _exports[name]


@seeded
@given(st.data())
def test_a_changed_state_file_is_refused_or_runs(data):
    text = export_of("long chain")
    at = data.draw(st.integers(0, 2500) | st.integers(0, len(text)))
    text = (
        text[:at] + data.draw(st.sampled_from(PIECES)) + text[at + data.draw(st.integers(0, 9)) :]
    )
    with contextlib.suppress(OnadError):
        output_of(document.load(text, "state", allow_export=True), DATA)


def test_half_space_trees_count_the_records_that_they_cannot_score():
    model = document.load(export_of("half_space_trees"), "state", allow_export=True)
    trees = model.pipeline.chain.detector
    trees.pool.arrays["seen"][...] = 0
    trees.arrays["latest"][...] = 0
    output_of(model, DATA.splitlines(keepends=True)[0])
    assert (trees.arrays["latest"].sum(axis=2)[0] == 1).all()


@settings(seeded, max_examples=seeded.max_examples // 3)
@given(st.sampled_from(sorted(CONFIGS)), st.randoms())
def test_no_value_in_an_array_makes_a_kernel_crash_or_hang(name, rng):
    model = document.load(export_of(name), "state", allow_export=True)
    places = [(o, n) for _, o in model.pipeline.walk() for n in o.layout if o.arrays[n].size]
    for owner, array_name in rng.sample(places, 3):
        array, bounds = owner.arrays[array_name], owner.layout[array_name].bounds
        if array.dtype != object:
            extremes = [0, 1, 3] + [np.nan, np.inf, -np.inf, -1e30, 1e30] * (
                array.dtype.kind == "f"
            )
            array[...] = rng.choice([*extremes, *(bounds or ())])
    with contextlib.suppress(OnadError), np.errstate(all="ignore"):
        output_of(document.load(document.dumps(model), "state"), DATA * 3)
    assert yaml.safe_load(document.dumps(model).split(b"arrays:")[0])["onad_state"] == 2
