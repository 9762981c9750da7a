"""The state file: damage, locks, signals, failed writes, and configs that disagree."""

import os
import resource
import signal
import threading
import time
from pathlib import Path

import pytest
import yaml
from harness import (
    GAUSSIAN,
    jsonl,
    new_model,
    noise,
    onad,
    read_line,
    reloaded,
    save_config,
    scored,
    start,
    table,
    wait_until,
)

from onad_cli.config.load import Request, parse_config
from onad_cli.core.errors import OnadError, UsageError
from onad_cli.state import document
from onad_cli.state.store import read_model

RECORDS = table(noise(100, 2), host=["a"] * 100)
DATA = jsonl(RECORDS)


@pytest.fixture
def state(tmp_path):
    onad("run", "--state", tmp_path / "state.yaml", input=DATA)
    return tmp_path / "state.yaml"


def records_in(path):
    return read_model(path).counters.records


def feed(process, count=40):
    for line in DATA.splitlines(keepends=True)[:count]:
        process.stdin.write(line)
        read_line(process)


def test_the_state_is_plain_private_yaml(state):
    assert yaml.safe_load(state.read_text())["config"]["input"]["features"] == ["x0", "x1", "host"]
    assert state.stat().st_mode & 0o777 == 0o600
    assert os.listdir(state.parent) == [state.name]


def test_permissions_are_kept_and_a_symlink_is_followed(state):
    link = state.with_name("link")
    link.symlink_to(state)
    state.chmod(0o640)
    onad("run", "--state", link, input=DATA)
    assert (link.is_symlink(), state.stat().st_mode & 0o777, records_in(state)) == (
        True,
        0o640,
        200,
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text[: text.rindex(b"checksum")], "cut off"),
        (lambda text: text.replace(b"records: 100", b"records: 101"), "checksum"),
        (lambda text: text.replace(b"onad_state: 2", b"onad_state: 3"), "upgrade onad"),
        (lambda text: b"\x80\x04pickle", "not an onad state"),
    ],
)
def test_a_bad_state_gets_one_line_and_is_left_alone(state, damage, message):
    state.write_bytes(damaged := damage(state.read_bytes()))
    done = onad("run", "--state", state, input=DATA, status=1)
    assert message in done.err
    assert (done.out, done.err.count("\n"), state.read_bytes()) == ("", 1, damaged)


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("calibration", "size", [9999]),
        ("calibration", "buffered", [-1]),
        ("calibration", "tail", [[float("nan")] * 6]),
        ("calibration", "level", [[float("inf")] * 112]),
        ("gaussian", "mean", [[1.0, float("nan")]]),
        ("gaussian", "mean", [[1.0]]),
        ("gaussian", "variance", [[1.0, -1.0]]),
        ("gaussian", "mean", "text"),
        ("gaussian", "mean", b"not compressed"),
        ("gaussian", "extra", [1]),
    ],
)
def test_loaded_arrays_are_checked(path, name, value):
    model = new_model(GAUSSIAN)
    scored(model, RECORDS)
    content = yaml.safe_load(b"".join(document.exported(model)))
    content["arrays"][path][name] = value
    with pytest.raises(OnadError, match=f"{path}/{name}"):
        document.load(yaml.safe_dump(content, sort_keys=False).encode(), "s", allow_export=True)


def test_one_writer_at_a_time(state):
    with start("run", "--state", state) as holder:
        feed(holder, 1)
        assert f"pid {holder.pid}" in onad("run", "--state", state, input=DATA, status=75).err
        onad("run", "--frozen", "--state", state, input=DATA)
        with start("run", "--state", state, "--wait", "120") as waiter:
            waiter.stdin.write(DATA)
            waiter.stdin.close()
            time.sleep(0.5)
            holder.kill()
            assert waiter.wait() == 0
    assert records_in(state) == 200


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_while_stdin_is_idle(tmp_path, number):
    def reset():
        signal.signal(number, signal.SIG_DFL)

    with start("run", "--state", tmp_path / "s", preexec_fn=reset) as process:
        feed(process)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (128 + number, b"")
    assert (records_in(tmp_path / "s"), os.listdir(tmp_path)) == (40, ["s"])


def test_a_signal_ends_the_wait_for_a_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with start("run", "-", tmp_path / "fifo", "--state", tmp_path / "s") as process:
        feed(process)
        process.stdin.close()
        time.sleep(0.3)
        process.terminate()
        assert process.wait(60) == 143
    assert records_in(tmp_path / "s") == 40


def test_after_a_signal_the_state_matches_the_output(tmp_path):
    (tmp_path / "in").write_bytes(DATA * 3000)
    with start("run", tmp_path / "in", "--state", tmp_path / "s") as process:
        printed = b"".join(read_line(process) for _ in range(50))
        process.terminate()
        printed += process.stdout.read()
        assert process.wait() == 143
    assert records_in(tmp_path / "s") == printed.count(b"\n") < 300_000


def test_a_long_run_checkpoints_while_idle(tmp_path):
    with start("run", "--state", tmp_path / "s", "--checkpoint-every", "0.2s") as process:
        feed(process)
        deadline = time.monotonic() + 60
        while not ((tmp_path / "s").exists() and records_in(tmp_path / "s") == 40):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        process.kill()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_failed_output_leaves_the_state_as_it_was(state):
    before = state.read_bytes()
    with Path("/dev/full").open("wb") as full:
        assert "No space" in onad("run", "--state", state, input=DATA, stdout=full, status=1).err
    assert state.read_bytes() == before


def test_a_failed_save_leaves_the_old_state_and_no_litter(state):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    before = state.read_bytes()
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    done = onad("run", "--state", state, input=DATA, status=1, preexec_fn=limit, env=env)
    assert "cannot write" in done.err
    assert (state.read_bytes(), os.listdir(state.parent)) == (before, [state.name])


def test_an_unwritable_state_fails_before_any_input_is_read(tmp_path):
    with start("run", "--state", tmp_path / "no" / "s") as process:
        assert process.wait() == 1


def test_a_config_that_disagrees_is_refused(tmp_path):
    words = ("run", "--state", tmp_path / "s", "-c")
    onad(*words, save_config(tmp_path, GAUSSIAN), input=DATA)
    edited = save_config(tmp_path, {"detector": {"gaussian": {"memory": 50}}})
    done = onad(*words, edited, input=DATA, status=2)
    assert "detector.gaussian.memory is 10000 in the state, 50 now" in done.err


@pytest.mark.parametrize(
    ("config", "flags", "agrees"),
    [
        (None, {}, True),
        ({"input": {"features": ["x*"]}}, {}, True),
        ({"input": {"features": ["x0", "x1"]}}, {"group_by": ["host"]}, True),
        (None, {"label": "y", "strict": True}, True),
        ({}, {}, False),
        (None, {"group_by": ["x0"]}, False),
        (None, {"ignore": ["x1"]}, False),
        ({"input": {"features": ["x*"]}, "transformers": ["standard_scaler"]}, {}, False),
    ],
)
def test_what_counts_as_agreement(config, flags, agrees):
    model = new_model({"input": {"features": ["x*"]}}, group_by=["host"])
    scored(model, RECORDS)
    request = Request(None if config is None else parse_config(config), flags)
    model = reloaded(model)
    if agrees:
        model.agree(request)
        assert model.config.input.group_by == ("host",)
    else:
        with pytest.raises(UsageError, match="disagree"):
            model.agree(request)


def test_flags_for_one_run_are_not_stored_whatever_their_value(tmp_path):
    onad("run", "--state", "s", "--rejects", "lines", input=DATA, cwd=tmp_path)
    assert "lines" not in (tmp_path / "s").read_text()


def test_arrays_are_saved_with_their_type_and_shape(state):
    content = yaml.safe_load(onad("state", "export", state).out)
    assert content["layout"]["warm_up/held"]["values"] == "float64 30x2"
    assert {p: list(a) for p, a in content["layout"].items()} == {
        p: list(a) for p, a in content["arrays"].items()
    }
    content["layout"]["warm_up"]["records"] = "float32"
    with pytest.raises(OnadError, match="warm_up/records: expected int64, found float32"):
        document.load(yaml.safe_dump(content).encode(), "s", allow_export=True)


def test_a_large_model_is_saved_while_the_pipe_goes_on(tmp_path):
    state, lines = tmp_path / "s", jsonl(table(noise(1200), k=list(range(600)) * 2))
    with start("run", "--group-by", "k", "--state", state, "--checkpoint-every", 1200) as process:
        writer = threading.Thread(target=process.stdin.write, args=(lines,))
        writer.start()
        for _ in range(1200):
            read_line(process)
        writer.join()
        wait_until(state.exists)
        process.kill()
    assert read_model(state).counters.records == 1200
    assert onad("run", "--state", state, input=lines[: lines.index(b"\n") + 1]).err == ""
