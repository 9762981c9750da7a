"""State saved by any release opens whole, and goes on to give the results that it gave then."""

import copy
import hashlib
import json
import lzma
import os
import shutil

import numpy as np
import pytest
from harness import forked, onad, output_of, parse_jsonl, reloaded
from state_fixtures import FOLDER, STEPS, results_of

from onad_cli.config import load
from onad_cli.config.registry import DETECTORS, TRANSFORMERS, DetectorChoice
from onad_cli.config.yaml_text import load_yaml
from onad_cli.core.errors import OnadError
from onad_cli.detectors.auto import Auto
from onad_cli.state import document
from onad_cli.state.migrations import migrated
from onad_cli.state.store import read_model

STATES = sorted(FOLDER.glob("format_*/*.yaml"))
CRON = FOLDER / "format_1" / "cron"
COMMAND_LINES = {
    "default": ("servers.jsonl", "--group-by", "host"),
    "servers": ("servers.jsonl", "-c", "servers"),
    "sensors": ("sensors.csv", "-c", "sensors"),
    "text_logs": ("text_logs.log", "-c", "text_logs"),
    "nested_auto": ("servers.jsonl", "-c", CRON / "nested_auto.conf", "--features", "cpu,mem"),
}


def assert_as_then(output, state):
    """Since format 1, p has a heavier tail, and an incident can have more than one alert."""
    expected = dict(parse_jsonl(state.with_name("results.jsonl").read_bytes()))[state.stem]
    assert len(expected) == 80 or (state.stem in STEPS and len(expected) > 30)
    found, expected = np.array(results_of(output), float), np.array(expected, float)
    if "format_1" not in state.parts:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)
        return
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    if state.stem == "unresolved":  # It had not chosen a detector, so it takes today's default.
        return
    # A young ensemble's score is made of its members' p.
    tolerance = 0.7 if state.stem == "warming" else 1e-5
    np.testing.assert_allclose(found[:, 0], expected[:, 0], rtol=tolerance, atol=1e-9)
    np.testing.assert_allclose(found[:, 1], expected[:, 1], atol=max(tolerance, 0.15))
    assert (found[expected[:, 1] < 1e-6, 1] < 1e-3).all()
    assert not found[expected[:, 2] == 0, 2].any()


@pytest.mark.parametrize("path", STATES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_record_that_follows(path):
    following = path.with_name("next.jsonl").read_bytes()
    assert_as_then(output_of(read_model(path), following), path)
    assert_as_then(output_of(reloaded(read_model(path)), following), path)


def test_every_stage_has_a_fixture():
    assert {path.stem for path in STATES} >= {*TRANSFORMERS, *DETECTORS, *STEPS}


def with_checksum(text):
    body = text[: text.rindex("checksum:")]
    return f"{body}checksum: sha256-{hashlib.sha256(body.encode()).hexdigest()}\n"


def cron_job(name, folder):
    """The files as the job left them, and 80 lines more. Returns its command line."""
    sample, *words = COMMAND_LINES[name]
    lines = (CRON / sample).read_bytes().splitlines(keepends=True)
    header = lines[: sample.endswith(".csv")]
    for suffix, start, end in ((".2", 0, 20), (".1", 20, 100), ("", 100, 280)):
        (folder / f"app.log{suffix}").write_bytes(
            b"".join(header + lines[len(header) :][start:end])
        )
    text = (CRON / f"{name}.yaml").read_text().replace("/var/log/example", str(folder))
    (folder / "state").write_text(with_checksum(text))
    state = ("--state", folder / "state", "--output-format", "jsonl")
    return "run", "--new-only", folder / "app.log", *state, *words


@pytest.mark.parametrize("name", COMMAND_LINES)
def test_the_same_command_line_carries_on_though_auto_and_its_config_have_changed(
    name, tmp_path, monkeypatch
):
    (changed := tmp_path / "changed.yaml").write_text("detector: knn\nthreshold: {score: 0}")
    monkeypatch.setattr(load, "shipped_configs", lambda: dict.fromkeys(COMMAND_LINES, changed))
    monkeypatch.setattr(Auto, "resolve", lambda *_: DetectorChoice.parse("knn"))
    words = cron_job(name, tmp_path)
    status, out, said = forked(*words)
    assert (status, said) == (0, "")
    assert_as_then(out, CRON / f"{name}.yaml")
    assert forked(*words) == (0, "", "")
    assert "disagree" in forked(*words, "-c", changed)[2]


@pytest.mark.parametrize(("name", "earlier"), [("default", b"earlier\n"), ("sensors", b"")])
def test_output_that_the_release_was_killed_in_is_not_repeated(tmp_path, name, earlier):
    words, out = cron_job(name, tmp_path), tmp_path / "out"
    words += ("--output-format", "csv") * (not earlier)
    shutil.copy(tmp_path / "state", tmp_path / "kept")
    whole = onad(*words).stdout
    checksum = document.checksum_of(shutil.copy(tmp_path / "kept", tmp_path / "state").read_bytes())
    out.write_bytes(earlier + whole[:5000])
    journal = {"state": checksum, "files": {str(out): [out.stat().st_ino, len(earlier)]}}
    (tmp_path / "state.journal").write_text(json.dumps(journal))
    assert onad(*words, "-o", out).err == ""
    assert out.read_bytes() == earlier + whole


def test_old_files_that_the_release_could_not_see_stay_unread(tmp_path):
    words, old = cron_job("default", tmp_path), tmp_path / "app.log.3.xz"
    old.write_bytes(lzma.compress(b'{"host":"old","cpu":1}\n'))
    os.utime(old, (1e9, 1e9))
    assert_as_then(onad(*words).out, CRON / "default.yaml")


def test_a_migration_leaves_its_input_alone():
    old = load_yaml((CRON / "nested_auto.yaml").read_bytes())
    before = copy.deepcopy(old)
    assert migrated(old)["onad_state"] == str(document.FORMAT)
    assert old == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("onad_state: 1", "onad_state: 0", "no state format 0"), ("given:", "taken:", "as format 1")],
)
def test_what_no_release_wrote_is_refused(old, new, message):
    text = with_checksum((FOLDER / "format_1/gaussian.yaml").read_text().replace(old, new))
    with pytest.raises(OnadError, match=message):
        document.load(text.encode(), "state")
