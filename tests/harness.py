"""Ways to drive onad from a test: as a real process, or in this one."""

import csv
import io
import itertools
import json
import os
import pty
import select
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, settings
from scipy.signal import lfilter

from onad_cli.commands.app import exit_status
from onad_cli.config.load import Request, parse_config, read_config
from onad_cli.config.settings import Input
from onad_cli.core.batch import Batch
from onad_cli.core.wanted import Wanted
from onad_cli.fields.census import Census
from onad_cli.files.sink import Sink
from onad_cli.formats.columnar import object_records
from onad_cli.run.events import Block, End
from onad_cli.run.features import FeatureOutput
from onad_cli.run.first_records import build_pipeline
from onad_cli.run.loop import Loop
from onad_cli.run.output import Output, OutputOptions
from onad_cli.run.reader import Opened, Reader
from onad_cli.run.training import fit_model
from onad_cli.state import document
from onad_cli.state.model import Model

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
COMMAND = [sys.executable, "-m", "onad_cli"]
OURS = ["onad_score", "onad_p", "onad_anomaly", "onad_alert", "onad_why"]
KILLED = 137
GAUSSIAN = {"detector": "gaussian"}

seeded = settings(
    max_examples=int(os.environ.get("ONAD_EXAMPLES", "150")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

NOISES = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "student": lambda rng, shape: rng.standard_t(3, shape),
    "poisson": lambda rng, shape: rng.poisson(5, shape),
    "autocorrelated": lambda rng, shape: lfilter([1], [1, -0.9], rng.normal(size=shape), axis=0),
}


def needs(program):
    """CI installs it, and so never skips."""
    is_missing = not (shutil.which(program) or os.environ.get("CI"))
    return pytest.mark.skipif(is_missing, reason=f"needs {program}")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def environment(**more):
    hidden = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
    return {k: v for k, v in os.environ.items() if k not in hidden} | more


def onad(*words, input=b"", status=0, env=None, **more):
    """Run the command and check its status. No input may ever end in a traceback."""
    data = input.encode() if isinstance(input, str) else input
    more.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run(
        [*COMMAND, *map(str, words)],
        input=data,
        stderr=subprocess.PIPE,
        env=environment(**(env or {})),
        timeout=300,
        **more,
    )
    done.err = done.stderr.decode()
    done.out = (done.stdout or b"").decode(errors="replace")
    assert "Traceback" not in done.err, done.err
    assert done.returncode == status, done.err
    return done


def forked(*words, dies_at=None):
    """The status, stdout and stderr of the command, from a fork, which starts at once.

    It is killed in its write, rename or removal of that number; a write is then left half done.
    """

    def mortal(call, steps):
        def step(*arguments, **more):
            if next(steps) == dies_at:
                if call is write and arguments[0] != 2:
                    write(arguments[0], arguments[1][: len(arguments[1]) * 2 // 3])
                os._exit(KILLED)
            return call(*arguments, **more)

        return step

    write = os.write
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            try:
                os.dup2(out.fileno(), 1), os.dup2(err.fileno(), 2)
                sys.stdout, sys.stderr = (os.fdopen(n, "w", closefd=False) for n in (1, 2))
                steps, os.fsync = itertools.count(), lambda descriptor: None
                os.write, os.replace, os.unlink = (
                    mortal(c, steps) for c in (write, os.replace, os.unlink)
                )
                status = exit_status(list(map(str, words)))
                sys.stderr.flush()
                os._exit(status)
            except BaseException:
                write(2, traceback.format_exc().encode())
            finally:
                os._exit(99)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        printed = [os.pread(file.fileno(), 1 << 30, 0).decode() for file in (out, err)]
    assert status != 99, printed[1]
    return status, *printed


def start(*words, **more):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | more
    return subprocess.Popen([*COMMAND, *map(str, words)], env=environment(), bufsize=0, **pipes)


def read_line(process):
    assert select.select([process.stdout], [], [], 120)[0], "no output"
    return process.stdout.readline()


def on_terminal(*words, env=None, stdout=False):
    """What the command shows on a terminal that is its stderr, and perhaps its stdout."""
    ours, theirs = pty.openpty()
    command = [*COMMAND, *map(str, words)]
    variables = environment(TERM="xterm", COLUMNS="120", **(env or {}))
    out = theirs if stdout else subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=out, stderr=theirs, env=variables)
    os.close(theirs)
    shown = b""
    try:
        while piece := os.read(ours, 65536):
            shown += piece
    except OSError:
        pass
    assert process.wait() == 0
    return shown.decode()


def save_config(folder, config, name="config.yaml"):
    (folder / name).write_text(config if isinstance(config, str) else yaml.safe_dump(config))
    return folder / name


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def parse_jsonl(data):
    return [json.loads(line) for line in data.splitlines()]


def parse_csv(text, delimiter=","):
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))


def column(records, name):
    return np.array([np.nan if r[name] in (None, "") else float(r[name]) for r in records])


def table(values, **more):
    """Records with the fields x0, x1... from an array, and more fields from lists."""
    values = np.asarray(values, float).reshape(len(values), -1)
    columns = {f"x{at}": each for at, each in enumerate(values.T.tolist())} | more
    rows = zip(*columns.values(), strict=True)
    return [{n: v for n, v in zip(columns, row, strict=True) if v == v} for row in rows]


def noise(rows, columns=1, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def new_model(config=None, **flags):
    parsed = read_config(config) if isinstance(config, str) else parse_config(config or {})
    return Model.new(Request(parsed, flags))


def reloaded(model):
    return document.load(document.dumps(model), "state")


class Pipe:
    """A source whose bytes arrive in these pieces, with an idle moment before each."""

    name, magic, resume, damage = "input", b"", None, ""
    is_regular = has_ended = False
    bytes_read = 0

    def __init__(self, pieces):
        self._pieces = iter([pieces] if isinstance(pieces, bytes) else filter(None, pieces))

    def wait(self, timeout, wake=None):
        return bool(timeout)

    def to_line_end(self, size):
        return size

    def read(self, size):
        piece = next(self._pieces, b"")
        self.has_ended = not piece
        return piece

    def close(self):
        pass


def events_of(pieces, settings=None, prepare=None):
    yield from Reader([Opened(Pipe(pieces), is_last=True)], settings or Input(), prepare)
    yield End()


def blocks_of(pieces, settings=None):
    return (event.records for event in events_of(pieces, settings) if isinstance(event, Block))


def cut(data, sizes):
    """Pieces of these sizes in turn, again and again."""
    pieces, at = [], 0
    while at < len(data):
        size = sizes[len(pieces) % len(sizes)]
        pieces.append(data[at : at + size])
        at += size
    return pieces


def output_of(model, pieces, frozen=False, notices=None, features=False, goes_on=False):
    """The bytes that `onad run` or `onad transform` prints, from the same reader and loop."""
    notify = ([] if notices is None else notices).append
    with tempfile.TemporaryFile() as file:
        kind = FeatureOutput if features else Output
        with kind(Sink(file.fileno(), "output"), model, OutputOptions(), notify) as output:
            loop = Loop(
                model, notify, [output], frozen=frozen, wanted=Wanted(features), goes_on=goes_on
            )
            loop.run(events_of(pieces, model.config.input, loop.prepare))
        file.seek(0)
        return file.read()


def scored(config, records, frozen=False, notices=None):
    """Output records, for a config or a model."""
    model = config if isinstance(config, Model) else new_model(config)
    return parse_jsonl(output_of(model, jsonl(records), frozen, notices))


def scores(config, records, **more):
    return column(scored(config, records, **more), "onad_score")


def flagged(config, records, field="onad_anomaly", **more):
    return [at for at, record in enumerate(scored(config, records, **more)) if record[field]]


def fitted(config, records, **flags):
    model = new_model(config, **flags)
    fit_model(model, [object_records(records, "input")], print)
    return reloaded(model)


def timed(records):
    return [record | {"time": 1_700_000_000 + 60 * at} for at, record in enumerate(records)]


def fleet(minutes, faults, hosts="ab", seed=0):
    """Each host's `cpu` near 50 and `mem` near 70. A fault adds to `cpu`, by host and minute."""
    values = np.random.default_rng(seed).normal(size=(minutes, len(hosts), 2)).clip(-2.5, 2.5)
    times = (np.datetime64("2026-01-01T00:00:00") + 60 * np.arange(minutes)).astype(str)
    return [
        {
            "time": f"{times[at]}Z",
            "host": host,
            "cpu": round(50 + cpu + faults.get((host, at), 0), 2),
            "mem": round(70 + mem, 2),
        }
        for at, row in enumerate(values.tolist())
        for host, (cpu, mem) in zip(hosts, row, strict=True)
    ]


def run_array(config, values, times=None, fit_on=None):
    """The pipeline's results on an array, a minute apart unless `times` is an array or False."""
    model = config if isinstance(config, Model) else new_model(config)

    def batch_of(rows):
        batch = Batch.of(np.ascontiguousarray(np.asarray(rows, float).reshape(len(rows), -1)))
        if times is not False:
            batch.time = 60.0 * np.arange(len(rows)) if times is None else np.array(times)
        return batch

    batch, census = batch_of(values), Census(model.config.input)
    first = table(noise(2, batch.values.shape[1]))
    census.add(object_records(first if times is False else timed(first), "input"))
    build_pipeline(model, census)
    if fit_on is not None:
        model.pipeline.admit(batch_of(fit_on))
        model.pipeline.fit([batch_of(fit_on)].__iter__)
    return model.pipeline.process(batch, frozen=fit_on is not None)
