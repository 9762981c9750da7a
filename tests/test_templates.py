"""Kinds of message, and what is news among them."""

import json

import numpy as np
import pytest
from harness import (
    SAMPLES,
    cut,
    jsonl,
    new_model,
    onad,
    output_of,
    parse_csv,
    parse_jsonl,
    reloaded,
    scored,
)

from onad_cli import Scorer
from onad_cli.core.limits import TEMPLATES
from onad_cli.state import document

USUAL = ["request {} served in {} ms", "cache hit for key k{}:{}", "worker {} picked up job {}"]


def templates(*messages):
    return Scorer(template=True).process([{"message": each} for each in messages])


def log(count, planted=(), seed=0):
    rng = np.random.default_rng(seed)
    lines = (
        rng.choice(USUAL, p=[0.7, 0.28, 0.02]).format(*rng.integers(999, size=2))
        for _ in range(count)
    )
    records = [{"level": "info", "message": line} for line in lines]
    for at, more in dict(planted).items():
        records[at] |= more
    return records


def news(out):
    return {at: r["onad_why"][0] for at, r in enumerate(out) if r["onad_anomaly"]}


def word(number):
    return "q" + "".join(chr(ord("g") + int(digit)) for digit in str(number))


@pytest.mark.parametrize(
    ("first", "second", "template"),
    [
        ("took 5 ms (id=a1f)", "took 1.5 s (id=77)", "took <*> (id=<*>)"),
        ("GET /a/b?c=d ok", "GET /e ok", "GET <*> ok"),
        ("peer fe80::ab:cdef left", "peer 10.0.0.1:22 left", "peer <*> left"),
        (
            "Failed password for root from a.example",
            "Failed password for bob from ::1",
            "Failed password for <*> from <*>",
        ),
        ("user alice  left on Mon Jan 5", "user bob left on Tue Feb 17", "user <*> left on <*>"),
        ("\u7528\u6237123\u767b\u5f55", "\u7528\u62379\u767b\u5f55", "\u7528\u6237<*>\u767b\u5f55"),
        ("it broke\n  at a.B", "it broke\n  at other", "it broke"),
    ],
)
def test_what_varies_is_masked(first, second, template):
    found = templates(first, second)
    assert (found.template, len(set(found.template_id))) == ([template] * 2, 1)


def test_kinds_that_differ_in_a_word_stay_apart_until_that_word_is_seen_to_vary():
    apart = ["user created", "user deleted", "got a.IOException", "got a.NullPointerException"]
    assert len(set(templates(*apart).template_id)) == 4
    states = [*map(word, range(20)), word(0), "failed"]
    found = templates(*(f"the job is now {state}" for state in states))
    assert found.template[4:20] == ["the job is now <*>"] * 16
    assert found.template_id[20] == found.template_id[0]
    assert found.template[21] == "the job is now failed"


def test_a_long_message_is_cut_at_a_character():
    for size in range(225, 245):
        (template,) = templates("x" * size + "\u00e9\u20ac" * 20).template
        assert len(template) < 245 and "\ufffd" not in template


@pytest.mark.parametrize("threshold", [{}, {"false_alarm_rate": 1e-12}, {"score": 1e9}])
def test_the_first_line_of_a_new_kind_is_an_anomaly_whatever_the_threshold(threshold):
    planted = {at: {"message": f"Out of memory: killed {at}"} for at in (500, 900, 1300)}
    planted |= {at: {"message": f"{word(at)} {word(at + 1)} came"} for at in range(1500, 1508)}
    found = news(scored({"threshold": threshold}, log(2000, planted)))
    assert list(found) == [500, *range(1500, 1508)]
    assert (found[500]["field"], found[500]["value"]) == ("message", "Out of memory: killed <*>")
    assert found[500]["detail"].startswith("a new kind of message")


@pytest.mark.parametrize(
    "grave",
    [
        {"level": "ERROR"},
        {"level": 50},
        {"level": None, "PRIORITY": "2"},
        {"level": None, "message": "fatal: no disk"},
    ],
)
def test_while_new_kinds_are_common_only_errors_are_news(grave):
    planted = {at: {"message": f"{word(at)} {word(at + 1)}"} for at in range(0, 600, 5)}
    planted[400] |= grave
    out = scored(new_model(features=["message"]), log(600, planted))
    assert list(news(out)) == [400]
    assert out[400]["onad_why"][0]["detail"].startswith("a new kind of error")


@pytest.mark.parametrize(
    ("field", "value"), [("message", "worker 1 picked up job 2"), ("level", "warn")]
)
def test_a_flood_alerts_and_says_how_large_it_is(field, value):
    planted = {at: {"level": "warn"} for at in range(0, 3000, 97)}
    out = scored({}, log(3000, planted | {at: {field: value} for at in range(2000, 2200, 2)}))
    alerts = [at for at, record in enumerate(out) if record["onad_alert"]]
    assert 2000 < alerts[0] < 2060 and alerts[-1] < 2200
    assert "% of the last 50 records, usually " in news(out)[alerts[0]]["detail"]
    assert news(out)[alerts[0]]["field"] == field


@pytest.mark.parametrize("words", [[], ["-c", "access_logs"]])
def test_a_storm_of_500s_alerts_and_ids_and_clients_do_not(words):
    alerts = parse_jsonl(onad("run", SAMPLES / "access.log", "--only", "alerts", *words).stdout)
    storm = [r["onad_why"][0]["value"] for r in alerts if r["time"][11:15] == "02:3"]
    assert set(storm) == {"500"} and len(alerts) <= len(storm) + 1
    records = [
        {"client": f"10.0.0.{at % 3}", "path": f"/user/{at % 2}", "ms": at % 7}
        for at in range(2000)
    ]
    records[1500] |= {"client": "192.0.2.7", "path": "/user/987"}
    records[1800]["path"] = "/wp-admin"
    assert list(news(scored({}, records))) == [1800]


def test_a_slow_request_in_logfmt_alerts():
    times = np.random.default_rng(0).normal(150, 10, 500)
    lines = [f"level=info msg=served took={each:.1f}ms\n" for each in times]
    lines[400] = "level=info msg=served took=1m35s\n"
    ((at, why),) = news(parse_jsonl(output_of(new_model(), "".join(lines).encode()))).items()
    assert (at, why["field"], why["value"]) == (400, "took", 95)


def test_the_laws_hold_and_the_state_lists_the_templates(tmp_path):
    lines = (SAMPLES / "auth.log").read_bytes().splitlines(keepends=True)
    whole, model, printed = output_of(one_run := new_model(), b"".join(lines)), new_model(), b""
    for first, last in ((0, 10), (10, 31), (31, 900), (900, None)):
        printed += output_of(model, cut(b"".join(lines[first:last]), [50, 3000]))
        model = reloaded(model)
    assert (printed, document.dumps(model)) == (whole, document.dumps(one_run))
    (state := tmp_path / "s").write_bytes(document.dumps(model))
    listed = json.loads(onad("state", "show", state, "--json").out)["templates"]
    assert sum(each["count"] for each in listed) == len(lines)
    assert listed[-1]["first_seen"] == listed[-1]["last_seen"] > listed[0]["first_seen"]
    assert "Out of memory" in onad("state", "show", state).out
    frozen = parse_jsonl(
        onad(
            "run",
            "--frozen",
            "--state",
            state,
            "--with",
            "template",
            input=lines[0] + b"new words\n",
        ).stdout
    )
    assert frozen[0]["onad_template_id"] in {each["id"] for each in listed}
    assert (frozen[1]["onad_template"], frozen[1]["onad_anomaly"]) == ("new words", True)


def test_a_template_is_a_key():
    records = [
        {"msg": f"{kind} job {at} done", "ms": ms + at % 5}
        for at in range(400)
        for kind, ms in (("small", 10), ("large", 900))
    ]
    records[700]["ms"] = 900
    for name in ("template", "onad_template_id"):
        found = Scorer(group_by=name, template=True).process(records)
        assert [event["key"] for event in found.events][:1] == [
            {"onad_template_id": found.template_id[0]}
        ]


def test_templates_in_each_output_format(tmp_path):
    from pyarrow import parquet

    data = jsonl([{"note": "=SUM(1) and more", "v": 1}, {"v": 2}])
    words = ("run", "--with", "template,band")
    as_json = parse_jsonl(onad(*words, input=data).stdout)
    assert [record["onad_template"] for record in as_json] == ["=SUM(<*>) and more", None]
    as_csv = parse_csv(onad(*words, "--output-format", "csv", input=data).out)
    assert as_csv[0]["onad_template"] == "'=SUM(<*>) and more"
    onad(*words, "-o", tmp_path / "o.parquet", input=data)
    assert (
        parquet.read_table(tmp_path / "o.parquet")["onad_template_id"][0].as_py()
        == as_json[0]["onad_template_id"]
    )
    assert (
        as_json[0]["onad_template_id"] in onad(*words, "--output-format", "table", input=data).out
    )


def test_memory_is_bounded_and_what_keeps_coming_stays():
    records = [{"message": f"{word(at)} {word(at + 1)}"} for at in range(3 * TEMPLATES)]
    records[:3] = [{"message": "an old friend"}] * 3
    scored(model := new_model(), records, notices=(notices := []))
    assert model.templates.size == TEMPLATES
    assert "an old friend" in [each.text for each in reloaded(model).templates.all()]
    assert ["each of a kind of their own" in notice for notice in notices] == [True]


def test_lines_with_no_words_do_not_look_healthy():
    done = onad("run", "--format", "lines", input="a few words\n" * 5 + "1 2 3\n" * 60)
    assert "30 records in a row have none of the model's features" in done.err


def test_one_kind_of_line_with_numbers_in_it_does_not_look_healthy():
    lines = "".join(f"64 bytes from a.example: seq {at} took {at % 9} ms\n" for at in range(300))
    assert "name its numbers with --pattern" in onad("run", input=lines).err


@pytest.mark.parametrize(
    ("end", "kind"),
    [
        (
            "java.lang.OutOfMemoryError: heap\n\tat A.b(A.java:1)\n",
            "[error] served <*> java.lang.OutOfMemoryError",
        ),
        (
            'Traceback (most recent call last):\n  File "a"\nMemoryError\n',
            "[error] served <*> MemoryError",
        ),
        ("E0302 10:00:00.1 1 a.go:1] no disk\n", "[error] <*>] no disk"),
        ("[Mon Mar 02 10:00:00 2026] [core:error] no disk\n", "[error] no disk"),
        ("Mar  2 10:00:00 box daemon.err app: no disk\n", "[error] box <*> app: no disk"),
        ("2026-03-02 10:00:00 \x1b[31mERROR\x1b[0m no disk\n", "[error] no disk"),
    ],
)
def test_a_first_error_is_news_however_it_is_marked(end, kind):
    text = "2026-03-02 10:00:00 INFO served 5\n" * 60 + end
    assert parse_jsonl(output_of(new_model(), text.encode()))[-1]["onad_why"][0]["value"] == kind


@pytest.mark.parametrize(
    "first",
    [
        "[2026-03-02 00:00:00 +0000] [7] [INFO] Starting\n",
        "Mar  2 00:00:00 h newsyslog[1]: turned\n",
        '146.0" 0.05\n',
    ],
)
def test_a_storm_of_500s_is_found_whatever_the_first_line(first):
    data = first.encode() + (SAMPLES / "access.log").read_bytes()
    alerts = parse_jsonl(onad("run", "--only", "alerts", input=data).stdout)
    assert "500" in [record["onad_why"][0]["value"] for record in alerts]
