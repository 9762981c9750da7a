"""Tables as other programs export them. All the data is generated."""

import base64
import io
import json
import subprocess
import sys
import unicodedata
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import zstandard
from harness import jsonl, onad, parse_csv, parse_jsonl
from pyarrow import parquet

from onad_cli.config.yaml_text import load_yaml
from onad_cli.core.text import Text
from onad_cli.formats.numbers import AMBIGUOUS, UNREADABLE
from onad_cli.formats.times import parse_times

FIRST = datetime(2026, 3, 17, 10, 20, 30, tzinfo=UTC)
TIMES = [FIRST + timedelta(minutes=at) for at in range(120)]
VALUES = np.random.default_rng(0).integers(700, 900, 120).tolist()
VALUES[100] = 4200


def rows(form, cell=str, separator=","):
    pairs = zip(TIMES, VALUES, strict=True)
    return "".join(f"{time:{form}}{separator}{cell(value)}\n" for time, value in pairs)


def run(data, *words, **more):
    done = onad("run", "--output-format", "jsonl", *words, input=data, **more)
    return parse_jsonl(done.stdout), done.err


def verdicts(data, *words):
    """With the times of incidents, which show how the time was read."""
    events = parse_jsonl(onad("run", "--only", "incidents", *words, input=data).stdout)
    return [
        (e["event"], e["time"], e["why"][0]["field"], round(e["why"][0]["value"])) for e in events
    ]


BODY = rows("%FT%TZ")
TABLES = {
    "comment header": "# ts,v\n" + BODY,
    "marker word": "#Version: 1.0\n#Fields: ts v\n" + BODY.replace(",", " "),
    "fields and types": "#set_separator\n#fields\tts\tv\n#types\ttime\tcount\n"
    + BODY.replace(",", "\t")
    + "#close\t2026\n",
    "annotations": "#group,false\n#datatype,long\nts,v\n" + BODY,
    "repeated comment header": "# ts,v\n" + BODY.replace("\n", "\n# ts,v\n", 1),
    "marker word, and commas in a cell": "#Fields: ts v agent\n"
    + BODY.replace(",", " ").replace("\n", " a;b,c\n"),
    "late multiple": "ts,v\n" + rows("%FT%TZ", lambda v: v if v < 1000 else f"{v / 1000} K"),
    "multiples": "ts,v\n" + rows("%FT%TZ", lambda v: v if v < 750 else f"{v / 1000} K"),
    "title": "Weekly figures\n\nts,v\n" + BODY,
    "settings": "Device,Logger 12\nSerial,4471\nStarted,2026-03-17\n\nts,v\n" + BODY,
    "settings above a wider table": "Interval;60\nSite;Lab\nts;v;site\n"
    + rows("%FT%TZ", "{};lab".format, ";"),
    "settings and units": "Model,X1\nUnit,C\nSerial,12\nts,v,w\nUTC,ms,s\n"
    + rows("%FT%TZ", "{},1".format),
    "padded settings": "Device,Logger,\nSerial,4471,\n,,\nsite,ts,v\n" + rows("lab,%FT%TZ"),
    "units": "ts,v\nUTC,ms\n" + BODY,
    "total": "ts,v\n" + BODY + f"Total,{sum(VALUES)}\n",
    "two columns": "date,time,v\n" + rows("%F,%T"),
    "month first": "ts,v\n" + rows("%m/%d/%Y %T"),
    "day first": "ts,v\n" + rows("%d/%m/%Y %T"),
    "compact": "ts,v\n" + rows("%Y%m%dT%H%M%SZ"),
    "digits": "ts,v\n" + rows("%Y%m%d%H%M%S"),
    "ctime": "ts,v\n" + rows("%a %b %d %T UTC %Y"),
    "changing unit": "ts,v\n"
    + rows("%FT%TZ", lambda v: f"{v} ms" if v < 1000 else f"{v / 1000:.2f} s"),
    "size": "ts,v\n" + rows("%FT%TZ", lambda v: f"{v} MiB" if v < 1000 else f"{v / 1024} GiB"),
    "other unit": "ts,v\n" + rows("%FT%TZ", lambda v: f"{v} °C"),
    "late thousands": "ts,v\n" + rows("%FT%TZ", lambda v: f'"{v:,}"'),
    "semicolons and commas": "ts;v\n" + rows("%FT%TZ", lambda v: f"{v:,}", ";"),
    "semicolons and points": "ts;v\n" + rows("%FT%TZ", lambda v: f"{v:,}".replace(",", "."), ";"),
    "decimal comma": "ts;v\n" + rows("%FT%TZ", lambda v: f"{v},0", ";"),
}


@pytest.fixture(scope="module")
def clean():
    found = verdicts("ts,v\n" + BODY)
    assert found[0] == ("open", "2026-03-17T12:00:30Z", "v", 4200)
    return found


@pytest.mark.parametrize("name", TABLES)
def test_each_gives_the_result_of_the_clean_file(name, clean):
    assert verdicts(TABLES[name]) == clean


@pytest.mark.parametrize("name", ["units", "total"])
def test_a_row_that_is_skipped_on_a_guess_is_named_once(name):
    records, said = run(TABLES[name])
    assert len(records) == 120 and said.count("skipped") == 1


@pytest.mark.parametrize("names", ["ab", "abab", [f"host{at}" for at in range(40)]])
def test_a_table_of_names_and_values_is_not_taken_for_settings(names):
    records, _ = run("name,v\n" + "".join(map("{},{}\n".format, names, VALUES)))
    assert [record["name"] for record in records] == list(names)


def test_a_value_that_is_truly_ambiguous_never_passes_with_status_0():
    assert "--decimal" in onad("run", input="a;v\n" + "x;1,064\n" * 40, status=2).err
    late = "ts,v\n" + BODY + "03/04/2026 10:00,800\n"
    assert "--time-format" in onad("run", input=late, status=65).err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-17T15:50:30+053000", FIRST.timestamp()),
        ("Tue, 17 Mar 2026 10:20:30 GMT", FIRST.timestamp()),
        ("3/17/2026 10:20:30 AM", FIRST.timestamp()),
        ("2026-02-30", UNREADABLE),
        ("2026-03-17 25:00:00", UNREADABLE),
        ("29.02.2026 10:00", UNREADABLE),
        ("03/04/2026", AMBIGUOUS),
    ],
)
def test_times(text, expected):
    seconds, status = parse_times(Text.of([text]), None, None)
    assert (seconds[0] if expected > 100 else status[0]) == expected


def test_a_named_zone_counts_for_more_than_the_setting():
    text = Text.of(["17 03 2026 10:20:30 UTC"])
    assert parse_times(text, "%d %m %Y %H:%M:%S %Z", "Asia/Tokyo")[0][0] == FIRST.timestamp()


@pytest.mark.parametrize("name", ["time_ms", "time", "id"])
def test_values_count_for_more_than_a_name(name):
    pairs = zip(TIMES, VALUES, strict=True)
    records = [{"timestamp": f"{t:%FT%TZ}", name: v // 10, "other": 1} for t, v in pairs]
    assert verdicts(jsonl(records))[0][1:3] == ("2026-03-17T12:00:30Z", name)


def test_a_number_that_is_left_out_on_a_guess_is_named_once():
    assert run(jsonl([{"user_id": v, "v": 1} for v in VALUES]))[1].count("user_id") == 1


def test_an_accent_is_one_category_however_it_was_saved():
    def saved(last):
        return jsonl([{"city": "Zürich"}] * 100 + [{"city": unicodedata.normalize(last, "Zürich")}])

    assert run(saved("NFD"))[0][-1]["onad_score"] == run(saved("NFC"))[0][-1]["onad_score"]


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_size_of_the_unit_does_not_matter(scale):
    out = run(jsonl([{"v": v * scale} for v in VALUES]))[0]
    assert [at for at, r in enumerate(out) if r["onad_alert"]] == [100]
    assert out[100]["onad_why"][0]["expected"] == pytest.approx(800 * scale, rel=0.1, abs=0)


def test_zstd_with_a_skippable_frame_or_a_long_window(clean, tmp_path):
    how = zstandard.ZstdCompressionParameters(window_log=30, enable_ldm=True)
    stream = zstandard.ZstdCompressor(compression_params=how).compressobj()
    packed = stream.compress(("ts,v\n" + BODY).encode()) + stream.flush()
    (tmp_path / "in").write_bytes(packed := b"\x50\x2a\x4d\x18\x04\0\0\0four" + packed)
    assert verdicts("", tmp_path / "in") == clean
    assert "is compressed" in onad("run", input=packed, status=1).err


def test_a_header_may_start_as_parquet_does():
    assert run("PAR1,PAR2\n1,2\n")[0][0]["PAR2"] == 2


def test_parquet_gives_the_values_of_json_with_no_pandas(tmp_path):
    columns = {
        "ns": pa.array([1_773_742_830_000_000_001], pa.timestamp("ns")),
        "far": pa.array([400_000_000_000], pa.timestamp("s")),
        "long": [list(range(100))],
        "short": [[1, 2]],
        "bytes": [b"\xc0"],
        "price": [Decimal("1.50")],
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
    }
    (tmp_path / "pandas.py").write_text("raise ImportError")
    for as_int96 in (False, True):
        own = {name: v for name, v in columns.items() if not (as_int96 and name == "far")}
        path = tmp_path / "in.parquet"
        parquet.write_table(pa.table(own), path, use_deprecated_int96_timestamps=as_int96)
        words = [sys.executable, "-m", "onad_cli", "run", path, "--output-format", "jsonl"]
        out = json.loads(subprocess.run(words, cwd=tmp_path, capture_output=True).stdout)
        assert out["ns"].startswith("2026-03-17T10:20:30" + ".000000001" * (not as_int96))
        assert (out["long"], out["short"], out["map"]) == (list(range(100)), [1, 2], {"a": 1})
        assert (base64.b64decode(out["bytes"]), out["price"]) == (b"\xc0", 1.5)


def test_no_value_changes_on_its_way_to_parquet():
    first = {"big": 0.5, "flag": True, "code": 1, "share": 1.5}
    last = {"big": 9007199254740993, "flag": 7, "code": "00123", "share": "12%", "late": 3.5}
    data = jsonl([first] * 60_000 + [last])
    packed = onad("run", "--output-format", "parquet", "--features", "share", input=data).stdout
    *_, before, found = parquet.read_table(io.BytesIO(packed)).to_pylist()
    assert {name: str(found[name]) for name in last} == {n: str(v) for n, v in last.items()}
    assert [before[name] for name in first] == ["0.5", "true", "1", "1.5"]


def test_a_late_field_in_a_file_gets_a_column(tmp_path):
    (tmp_path / "in").write_bytes(jsonl([{"v": 1}] * 600_000 + [{"v": 1, "late": "x"}]))
    lines = onad("run", tmp_path / "in", "--output-format", "csv").out.splitlines()
    assert parse_csv(f"{lines[0]}\n{lines[-1]}\n")[0]["late"] == "x"


def test_a_journal_message_in_bytes_is_text():
    def entry(message):
        return {"__REALTIME_TIMESTAMP": "1773742830000000", "PRIORITY": "6", "MESSAGE": message}

    entries = [entry("Started job 1"), entry(list(b"\x1b[32mStarted\x1b[0m job 2"))]
    first, second = run(jsonl(entries), "--with", "template")[0]
    assert first["onad_template_id"] == second["onad_template_id"]


def test_yaml_merges_a_list_of_anchors():
    merged = load_yaml(b"a: &a {x: 1}\nb: &b {x: 2, y: 2}\nc: {<<: [*a, *b]}")
    assert merged["c"] == {"x": "1", "y": "2"}


def test_thousands_stay_thousands_in_another_format():
    assert [r["v"] for r in run(TABLES["semicolons and points"])[0]] == VALUES
    events = onad("run", "--only", "incidents", input=TABLES["semicolons and points"]).stdout
    assert parse_jsonl(events)[0]["record"]["v"] == 4200
    packed = onad("run", "--output-format", "parquet", input=TABLES["decimal comma"]).stdout
    assert parquet.read_table(io.BytesIO(packed))["v"].to_pylist() == VALUES


@pytest.mark.parametrize(
    ("data", "cause"),
    [("a,b\n1,2,\n", "the last is empty"), ("Device,x\nSerial,1\n\na,b,c\n", "cut the lines")],
)
def test_rows_that_are_too_wide_get_their_likely_cause(data, cause):
    assert cause in onad("run", input=data, status=65).err
