"""The scanner of JSON lines reads what orjson reads. CI runs this again with bounds checks."""

import json
import random

import pytest
from harness import jsonl, seeded
from hypothesis import given
from hypothesis import strategies as st
from stage_examples import mixed_records

from onad_cli.core.position import Position
from onad_cli.formats.jsonl import reader
from onad_cli.formats.jsonl.columns import JoinedColumns, ScannedColumns
from onad_cli.formats.numbers import POINT

scalars = (
    st.floats()
    | st.floats(-1e4, 1e4).map(lambda number: round(number, 3))
    | st.integers(-(2**70), 2**70)
    | st.text(max_size=12)
    | st.sampled_from([None, True, False, "1.5", 2**53 + 1])
)
keys = st.sampled_from(["a", "b", "a.b", "0", 'q"é', "a long name of a field", "MESSAGE"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
)
styles = st.fixed_dictionaries(
    {"ensure_ascii": st.booleans(), "separators": st.sampled_from([(",", ":"), (", ", " : ")])}
)
lines = st.builds(
    lambda record, style, end: json.dumps(record, **style).encode() + end,
    st.dictionaries(keys, values, max_size=4) | st.lists(values, max_size=3),
    styles,
    st.sampled_from([b"\n", b"\r\n", b" \n"]),
)
ODD_VALUES = rb"""
    NaN -Infinity -0 -0.0 01 1. .5 - +1 1e 1e+ 1E-2 1e999 1e-999 0.10000000000000000555111 1e5x tru
    nul truex 18446744073709551616 "\x" "\u12" "\u00e9\/" "\ud83d\ude00" "\ud83d" "\ude00" "\u0000"
    "\ud83d\u0041" "open "a"b" {} [] {"x":1} [1,2] 1,"a":2 1,"b":3 1}{"a":2 '1'
""".split()
ODD_LINES = [
    *(b'{"a":%b,"b":2}' % value for value in [*ODD_VALUES, b'"\t"', b'"\xff"', b'"\x7f"', b""]),
    *(b'{"a":{"x":1},"b":2,"a":{"y":2}}', b'{"b":2,"a":{"y":2}}', b'{"a":{"x":1},"b":2}'),
    *(b"", b"{}", b"[]", b"7", b'"text"', b'\xef\xbb\xbf{"a":1,"b":2}', b'{"a":1,"b":2', b"\0"),
    b"[" * 70 + b"1" + b"]" * 70,
]


def read(blocks, scanned_from):
    parser = reader.JsonParser(b"\n", POINT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "SCANNED_BYTES", scanned_from)
        return [parser.parse(data, Position("input")) for data in blocks][-1]


def content(records, names):
    values, status = records.numbers(names)
    texts = [records.text(name).strings() for name in names]
    places = [each.tolist() for each in (records.lines, records.spans.end, records.spans.stop)]
    return repr(values.tolist()), status.tolist(), texts, places, records.rejects, records.is_plain


def check(*blocks):
    """The last block, after the others have taught their shapes."""
    fast, slow = read(blocks, 0), read(blocks, 1 << 40)
    names = sorted({*fast.fields, *slow.fields, "absent"})
    assert content(fast, names) == content(slow, names)
    assert content(fast.split(1)[1], names) == content(slow.split(1)[1], names)
    # A null is a field for orjson, unless other lines have an object there.
    assert {name for name in names if any(slow.text(name).strings())} <= set(fast.fields)
    return fast


@seeded
@given(st.lists(lines, min_size=1, max_size=8))
def test_any_records_are_read_alike(some):
    check(b"".join(some), b"".join(some[::-1] * 2))


@pytest.mark.parametrize("end", [b"\n", b""])
def test_odd_lines_cost_only_themselves(end):
    usual = b'{"a":1,"b":2}\n'
    for line in ODD_LINES:
        records = check(b"\n".join([*ODD_LINES, usual]), usual + line + b"\n" + usual + line + end)
        assert isinstance(records.columns, ScannedColumns | JoinedColumns)


@seeded
@given(st.integers())
def test_damaged_lines_are_read_alike(seed):
    rng = random.Random(seed)
    clean = jsonl([{"t": 'é"\\😀', "n": {"x": -1.25, "l": [1e-9, None, True]}, "i": 10}] * 3)
    for _ in range(20):
        data = bytearray(clean)
        for _ in range(rng.randint(1, 4)):
            at, size = rng.randrange(len(data)), rng.randrange(3)
            data[at : at + size] = rng.choices(b'{}[]",:\\u0d9e.- \n\0', k=rng.randrange(3))
        check(clean, bytes(data[: rng.choice([len(data), rng.randrange(1, len(data))])]))


def test_it_takes_every_line_of_ordinary_records_and_keeps_their_order_of_fields():
    records = [*mixed_records(300), *(dict(reversed(r.items())) for r in mixed_records(300))]
    found = check(jsonl(records) + b"junk\n")
    assert (type(found.columns), len(found), len(found.rejects)) == (ScannedColumns, 600, 1)
    assert found.fields == read([jsonl(records)], 1 << 40).fields


def test_keys_that_are_data_are_left_to_orjson():
    assert len(check(jsonl({f"id{at}": at, "n": 1} for at in range(500)))) == 500
