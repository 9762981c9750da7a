"""Files as people really save them give the scores of the clean file; bad input is refused well."""

import gzip
import io
import json
import re
import resource
import subprocess

import numpy as np
import pandas as pd
import pytest
import zstandard
from harness import (
    COMMAND,
    GAUSSIAN,
    SAMPLES,
    blocks_of,
    column,
    cut,
    environment,
    events_of,
    jsonl,
    new_model,
    noise,
    on_terminal,
    onad,
    output_of,
    parse_csv,
    parse_jsonl,
    scores,
    table,
)

from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError
from onad_cli.core.text import Text
from onad_cli.fields.values import read_times
from onad_cli.formats.numbers import AMBIGUOUS, COMMA, EITHER, POINT, UNREADABLE, parse_numbers
from onad_cli.run.events import Collector
from onad_cli.run.loop import Loop

VALUES = (noise(60, 2) * [3, 900] + [10, 5000]).round(2)
CLEAN = scores(GAUSSIAN, table(VALUES))


def csv_text(row="{a},{b}", head="a,b\n", end="\n"):
    return head + "".join(row.format(a=a, b=b, n=n) + end for n, (a, b) in enumerate(VALUES))


FORMS = {
    "tab": csv_text("{a}\t{b}", "a\tb\n"),
    "pipe": csv_text("{a}|{b}", "a|b\n"),
    "semicolon": csv_text("{a};{b}", "a;b\n").replace(".", ",", 50),
    "German thousands": csv_text("{a};{b:,}", "a;b\n").translate(str.maketrans(",.", ".,")),
    "CRLF, BOM, no last newline": "\ufeff" + csv_text(head="a,b\r\n", end="\r\n")[:-2],
    "bare CR": csv_text(head="a,b\r", end="\r"),
    "blank rows": csv_text(head="\n,\na,b\n\n", end="\n\n,\n \n"),
    "title": csv_text(head="Monthly report\n\n# exported, by hand\na,b\n"),
    "padded title": csv_text("{a},{b},x{n}", "Report,,\nExported,2026-01-02,\na,b,id\n"),
    "header groups": csv_text("x{n},{a},{b},,", "Which,Values,,,\nid,a,b,c,d\n"),
    "empty column": csv_text("{a},,{b},", "a,note,b,\n"),
    "sep line": csv_text("{a};{b}", "sep=;\na;b\n"),
    "quoted, padded header": csv_text(head='"a", b \n'),
    "repeated header": csv_text(head="T\na,b\n", end='\nT\n"A",b\n'),
    "no header": csv_text(head=""),
    "no header, with text": csv_text("2026-01-01T00:00:{n:02d},{a},{b}", ""),
    "pandas index": csv_text("{n},{a},{b}", ",a,b\n"),
    "number forms": csv_text(' +{a} ,"{b:,}"'),
    "exponents": csv_text("{a:.6E},{b:.18e}"),
    "quoting": csv_text('{a},"x, ""{n}""\r\n1,2",5" disk,{b}', 'a,"long\nid",id,b\n'),
    "huge cell": csv_text("{a},{b},", "a,b,id\n").replace(",\n", ',"' + "x\n" * 10**6 + '"\n', 1),
    "arrays": csv_text("[{a}, {b}]", ""),
    "quoted JSON": csv_text('{{"a":"{a}","b":{b}}}', "\ufeff", "\r\n\r\n"),
    "nested": csv_text(' {{"m":{{"a.x":{a}}},"v":[{b}],"z":NaN}} ', ""),
}


def scores_of(pieces, **flags):
    model = new_model(GAUSSIAN, **flags)
    Loop(model, pytest.fail, [taken := Collector()]).run(events_of(pieces, model.config.input))
    done = taken.drain()
    assert not [reject for records, _ in done for reject in records.rejects]
    return np.concatenate([results.score for _, results in done])


@pytest.mark.parametrize("name", FORMS)
def test_ordinary_files_score_like_the_clean_one(name):
    data = FORMS[name].encode()
    np.testing.assert_array_equal(scores_of([data]), CLEAN)
    sizes = [1] if len(data) < 10**5 else [300_000]
    assert output_of(new_model(GAUSSIAN), cut(data, sizes)) == output_of(new_model(GAUSSIAN), data)


def test_columns_are_found_by_name():
    lines = csv_text().splitlines(keepends=True)
    swapped = csv_text("{b},{a}", "B,A\n").splitlines(keepends=True)
    data = "".join([*lines[:41], swapped[0], *swapped[41:]]).encode()
    np.testing.assert_array_equal(scores_of([data], features=["A", "b"]), CLEAN)
    assert output_of(new_model(GAUSSIAN), data) == output_of(
        new_model(GAUSSIAN), csv_text().encode()
    )


@pytest.mark.parametrize("config", [GAUSSIAN, {}, {"detector": "loda"}])
def test_the_order_of_keys_changes_no_score(config):
    records = table(noise(200, 5))
    backwards = [dict(reversed(record.items())) for record in records]
    np.testing.assert_array_equal(scores(config, backwards), scores(config, records))


def test_one_column_with_and_without_a_header():
    expected = scores(GAUSSIAN, table(VALUES[:, 0]))
    for text in (csv_text("{a}", ""), csv_text("{a}", "v\n").replace(".", ",")):
        np.testing.assert_array_equal(scores_of([text.encode()]), expected)
    assert onad("run", input="1.5\n").out == "1.5,,,false,false,\n"


@pytest.mark.parametrize("gap", ["", "NA", "N/A", "null", "NaN", "-", "inf", "-Infinity", "1e999"])
def test_missing_values(gap):
    values = VALUES.copy()
    values[45, 0] = np.nan
    text = csv_text().replace(f"\n{VALUES[45, 0]},", f"\n{gap},")
    np.testing.assert_array_equal(scores_of([text.encode()]), scores(GAUSSIAN, table(values)))


def test_integers_first_and_decimals_later():
    values = np.append(np.arange(20_000) % 7, 3.5)
    for data in (
        jsonl({"v": v} for v in [*map(int, values[:-1]), 3.5]),
        "\n".join(f"{v:g}" for v in values).encode(),
    ):
        np.testing.assert_array_equal(
            scores_of(cut(data, [210_000])), scores(GAUSSIAN, table(values))
        )


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234", POINT, 1234),
        ("1,234", COMMA, 1.234),
        ("1,234", EITHER, 1.234),
        ("1.234", COMMA, 1234),
        ("0,123", 0, 0.123),
        ("1,234,567", 0, 1234567),
        ("1 234,5", 0, 1234.5),
        ("1\u00a0234,5", 0, 1234.5),
        ("\u22121.5", 0, -1.5),
        ("-1'234.5", 0, -1234.5),
        ("12.5%", 0, 12.5),
        ("TRUE", 0, 1),
        (".5", 0, 0.5),
        ("1,234", 0, AMBIGUOUS),
        *(
            (cell, 0, UNREADABLE)
            for cell in ("10.0.0.1", "192.168.100.200", "1e", "1-2", "1,23,4", "0x10")
        ),
    ],
)
def test_cells(cell, decimal, value):
    values, status = parse_numbers(Text.of([cell]), decimal)
    assert (status if np.isnan(values[0]) else values)[0] == value


@pytest.mark.parametrize(
    ("cell", "settings"),
    [
        *(
            (cell, {})
            for cell in (1798711200, 1798711200_000, 1798711200 * 10**6, 1798711200 * 10**9)
        ),
        *((f"2026-12-31{rest}", {}) for rest in ("T10:00:00Z", " 10:00", "T10:00:00.000000+00:00")),
        ("1798711200.0", {}),
        ("2026-12-31T11:30:00+01:30", {"timezone": "Asia/Tokyo"}),
        ("31/Dec/2026:03:00:00 -0700", {}),
        ("[31/Dec/2026:10:00:00 +0000]", {}),
        ("31.12.2026 10:00", {}),
        ("Dec 31, 2026 10:00 AM", {}),
        ("2026/12/31 11:00", {"timezone": "Europe/Berlin"}),
        ("12/31/26 05h", {"time_format": "%m/%d/%y %Hh", "timezone": "America/New_York"}),
    ],
)
def test_times(cell, settings):
    (records,) = blocks_of([jsonl([{"t": cell}])])
    assert read_times(records, "t", Input(**settings))[0][0] == 1798711200


@pytest.mark.parametrize(
    ("data", "way_out"),
    [
        ("time,v\n03/04/2026,1\n", "--time-format"),
        ('a,v\n1,"1,234"\n', "--decimal"),
        ("v,w,v\n1,2,3\n", "--ignore 'v'"),
        ("größe\n1\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding utf-16"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        (b"PK\x03\x04\x00", "save it as CSV"),
        (json.dumps({"a": 1}, indent=2), "jq -c ."),
        (json.dumps([{"a": 1}], indent=2), "jq -c '.[]'"),
        (json.dumps([{"a": 1}, {"a": 2}]), "jq -c '.[]'"),
        (",".join(f"c{n}" for n in range(10_001)) + "\n", "limit of 10,000"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_ambiguous_or_foreign_names_the_way_out(data, way_out):
    with pytest.raises(OnadError) as error:
        output_of(new_model(), data.encode() if isinstance(data, str) else data)
    assert way_out in str(error.value)


def test_compressed_files_parquet_and_encodings(tmp_path):
    data = csv_text(head="größe,b\n").encode()
    expected = onad("run", input=data)
    halves = (data[:300], data[300:])
    for name, pack in (("a.gz", gzip.compress), ("a.zst", zstandard.compress)):
        (tmp_path / name).write_bytes(packed := b"".join(map(pack, halves)))
        assert onad("run", tmp_path / name).out == expected.out
        (tmp_path / name).write_bytes(packed[:-9])
        assert name in onad("run", tmp_path / name, status=1).err
    for encoding in ("cp1252", "utf-16"):
        done = onad("run", "--encoding", encoding, input=data.decode().encode(encoding))
        assert done.stdout == expected.out.encode(encoding)
    pd.read_csv(io.BytesIO(data)).to_parquet(tmp_path / "a.parquet")
    wanted = column(parse_csv(expected.out), "onad_score")
    out = parse_jsonl(onad("run", tmp_path / "a.parquet").out)
    np.testing.assert_array_equal(column(out, "onad_score"), wanted)
    for source in (["--format", "csv"], [tmp_path / "a.parquet"]):
        done = onad("run", *source, "--output-format", "parquet", input=data)
        frame = pd.read_parquet(io.BytesIO(done.stdout))
        np.testing.assert_array_equal(frame[["größe", "b", "onad_score"]], np.c_[VALUES, wanted])


def test_parquet_output_keeps_codes_as_text(tmp_path):
    onad(
        "run", "-o", tmp_path / "o.parquet", input=f"v,zip,id,ok\n1,007,{10**23},true\n,1,2,false\n"
    )
    first = pd.read_parquet(tmp_path / "o.parquet").iloc[0]
    assert first[["v", "zip", "id", "ok"]].tolist() == [1, "007", str(10**23), True]
    assert "new file" in onad("run", "-o", tmp_path / "o.parquet", input="1\n", status=2).err


def rejects_and_rows(data, sizes=(10**9,)):
    blocks = list(blocks_of(cut(data, sizes)))
    rejects = [(r.line, r.cause) for block in blocks for r in block.rejects if r.cause]
    return rejects, [line for block in blocks for line in block.lines.tolist()]


@pytest.mark.parametrize("sizes", [[1], [1000]])
@pytest.mark.parametrize(
    ("data", "line", "cause", "good"),
    [
        (b'a,b\n1,"x\ny"\n2,3,4\n5,6\n', 4, "3 cells where 2", [2, 5]),
        (b"a,b\n1,2,3\n4,5\n", 2, "3 cells where 2", [3]),
        (b"a,b\nrestarting\n4,5\n", 2, "1 cell where 2", [3]),
        (b'a,b\n1,"x\n2,3\n4,5\n', 2, "a quote opens here", [3, 4]),
        (b'a,b\n0,0\n1,"x\n2,"y"\n4,5\n', 3, "a quote opens here", [2, 4, 5]),
        (b"a,b\n1,2\n3,\xff\n4,5\n", 3, "not UTF-8", [2, 4]),
        (b'booting\n{"v":1}\n', 1, "not valid JSON", [2]),
        (b'{"v":1}\n42\n{"v":1}\n', 2, "not a JSON object", [1, 3]),
        (b'{"v":1}\n{"v":1}{"v":2}\n', 2, "not valid JSON", [1]),
        (b'{"v":1}\n' + b"[" * 99 + b"]" * 99 + b"\n", 2, "limit of 64", [1]),
        (b'{"v":1}\n' + b"[" * 3000 + b"]" * 3000 + b"\n", 2, "limit of 64", [1]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_one_bad_record_costs_one_record(data, line, cause, good, sizes):
    ((found_line, found_cause),), rows = rejects_and_rows(data, sizes)
    assert (found_line, rows) == (line, good)
    assert cause in found_cause


def test_an_overlong_record_is_skipped_and_kept(tmp_path):
    long = b'{"v":"' + b"x" * 20_000_000 + b'"}\n'
    done = onad("run", "--rejects", tmp_path / "bad", input=b'{"v":1}\n' + long + b'{"v":2}\n')
    assert [record["v"] for record in parse_jsonl(done.out)] == [1, 2]
    assert (tmp_path / "bad").read_bytes() == long


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ("tr '\\0' x < /dev/zero", "line 1: longer than the limit of 16 MB"),
        ("echo '{\"v\":1}'; tr '\\0' x < /dev/zero", "line 2: longer than the limit of 16 MB"),
        ("printf 'a,b\\n1,\"x\\n'; yes 2,3333333333333333333333333", "line 2: a quote opens here"),
    ],
)
def test_endless_input_is_refused_in_bounded_memory(feed, message):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    with subprocess.Popen(feed, shell=True, stdout=subprocess.PIPE) as source:
        command = [*COMMAND, "run", "--strict"]
        done = subprocess.run(
            command,
            stdin=source.stdout,
            capture_output=True,
            preexec_fn=limit,
            env=environment(),
            timeout=200,
        )
        source.stdout.close()
    assert done.returncode in (1, 65)
    assert message in done.stderr.decode()


def test_conversions_keep_text_as_text():
    out = onad("run", "--output-format", "jsonl", input="name,v\nnan,1\n0042,inf\n").out
    assert [(r["name"], r["v"]) for r in parse_jsonl(out)] == [("nan", 1), ("0042", "inf")]
    records = [{"v": -1.5, "note": "=1+1"}, {"d": {"x": 2}, "v": 2}]
    rows = parse_csv(onad("run", "--output-format", "csv", input=jsonl(records)).out)
    assert [(r["v"], r["note"], r["d.x"]) for r in rows] == [("-1.5", "'=1+1", ""), ("2", "", "2")]
    late = jsonl([{"v": 1}] * 100_000 + [{"v": 1, "late": "x"}])
    last = parse_csv(onad("run", "--output-format", "csv", input=late).out)[-1]
    assert last["onad_extra"] == '{"late":"x"}'
    why = parse_csv(onad("run", input="=cmd\n" + "1\n" * 60 + "99\n").out)[-1]["onad_why"]
    assert why == "'=cmd=99 (expected 1)"


def test_the_table_is_aligned_and_coloured_on_a_terminal():
    words = (
        "run",
        SAMPLES / "servers.jsonl",
        "--group-by",
        "host",
        "--output-format",
        "table",
        "-q",
    )
    plain = onad(*words).out.splitlines()
    assert {line.index("ALERT") for line in plain if "ALERT" in line} == {plain[0].index("why") - 9}
    assert "\x1b[1;31m2026-03-03T01:50:00Z" in on_terminal(*words, stdout=True)
    assert "\x1b" not in on_terminal(*words, stdout=True, env={"NO_COLOR": "1"})
    assert (
        "\x1b" not in onad("run", "--output-format", "table", input='{"v":1,"s":"\\u001b[2J"}').out
    )


@pytest.mark.parametrize("command", ["fit", "transform", "threshold", "evaluate", "init"])
def test_every_command_reads_alike(tmp_path, command):
    rows = [f"{a};{n};{int(n > 50)}".replace(".", ",") for n, a in enumerate(VALUES[:, 0])]
    data = "\r\n".join(["\ufeffTitle", "a;onad_score;y", "1;2;3;4", *rows])
    more = ["--state", tmp_path / "s"] * (command == "fit")
    done = onad(command, "--label", "y", *more, input=data, status=65)
    assert done.err.count("\n") == 1
    assert "line 3: 4 cells" in done.err


def test_an_odd_line_of_json_leaves_the_bytes_of_the_others_alone():
    lines = onad("run", input=b'{"v":1} \r\n\xef\xbb\xbf{"v":2}\r\n[3]\n{"v":4}\r\n').stdout
    assert re.sub(rb',"onad_score[^}]*', b"", lines) == (
        b'{"v":1} \r\n{"v":2}\r\n{"values":[3]}\n{"v":4}\r\n'
    )


def test_a_long_value_is_rounded_only_in_a_table():
    data = "v\n" + "1\n2\n3\n" * 40 + f"{4000 / 7}\n"
    assert f"v={4000 / 7} (" in onad("run", "--only", "alerts", input=data).out
    assert "v=571.429 (" in onad("run", "--output-format", "table", input=data).out
