"""Runs on a few generated records, so that their kernels are compiled before they are needed."""

import functools
import math
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from msgspec.structs import replace

from onad_cli.config.load import Request
from onad_cli.config.registry import Choice, DetectorChoice, TransformerChoice
from onad_cli.config.settings import Config, Input
from onad_cli.config.values import Names
from onad_cli.core.batch import Batch
from onad_cli.core.wanted import Wanted
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.resolve import choices_within
from onad_cli.files.sink import Sink
from onad_cli.files.source import Source
from onad_cli.formats.registry import CSV, Format
from onad_cli.numerics import compiling, lanes
from onad_cli.run.events import End
from onad_cli.run.loop import Loop
from onad_cli.run.output import Output, OutputOptions
from onad_cli.run.reader import Opened, Reader
from onad_cli.stages.stage import LIVE
from onad_cli.state.model import Model

# Enough for five keys to get past their warm-up, in buckets too.
_RECORDS, _KEYS, _STEP_SECONDS = 400, 5, 6
# An option that counts components or neighbours asks for as many columns.
_MORE_NUMBERS = 64
_JSON = (
    '{{"time":"{iso}","host":"\\u0301{key}","x":{x},"y":"{x} ms","z":{n}e0,"label":{label},'
    '"kind":"k{key}","message":"a job of {n} is done"{more}}}'
)
_LINES = {
    "table": '{{"x":{x},"y":{n}}}',
    "csv": "{digits},h{key},{x},1m{n}s",
    "prometheus": '# TYPE t summary\nt_sum{{h="{key}"}} {x}\nt_count{{h="{key}"}} {at}',
    "influx": "cpu,host=h{key} x={x},y={n}i {at}",
    "apache": '10.0.0.{key} - - [01/Jan/2026:{clock} +0000] "GET /a?b={n} HTTP/1.1" 200 {n}',
    "syslog": "Jan  1 {clock} h{key} app[1]: a job of {n} is done",
    "logfmt": 'time={iso} level=info msg="a job is done" took={x}ms',
    "text": "{iso} ERROR a job of {n} is done",
    "columns": " {key}  {x}  {n}",
}
_EVERYTHING = Wanted(band=True, incident=True, template=True)


class Rehearsal(NamedTuple):
    name: str
    line: str
    request: Request
    wanted: Wanted = _EVERYTHING
    output: Format | None = None
    more_fields: Sequence[str] = ()

    def run(self) -> None:
        model, options = Model.new(self.request), OutputOptions(self.output, wanted=self.wanted)
        with tempfile.TemporaryFile("w+") as given, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            given.writelines(map(self._line, range(_RECORDS)))
            given.seek(0)
            source = Source(f"/dev/fd/{given.fileno()}")
            with Output(Sink(nowhere.fileno(), os.devnull), model, options, _ignore) as output:
                consumers = [] if self.wanted.features else [output]
                loop = Loop(model, _ignore, consumers, wanted=self.wanted)
                loop.run([*Reader([Opened(source)], model.config.input), End()])

    def _line(self, at: int) -> str:
        """The last has a spike, so that there is an anomaly to explain."""
        moment, x = time.gmtime(1_767_225_600 + _STEP_SECONDS * at), 50 + math.sin(at * at)
        forms = {"iso": "%Y-%m-%dT%H:%M:%SZ", "clock": "%H:%M:%S", "digits": "%Y%m%d%H%M%S"}
        cells: dict[str, Any] = {name: time.strftime(form, moment) for name, form in forms.items()}
        cells |= {"at": at, "key": at % _KEYS, "n": at * at % 97, "label": int(at % 9 == 0)}
        cells["x"] = round(x * (100 if at == _RECORDS - 1 else 1), 3)
        more = (f",{orjson.dumps(name).decode()}:{cells['x']}" for name in self.more_fields)
        return self.line.format(**cells, more="".join(more)) + "\n"


def _ignore(notice: str) -> None:
    """Nobody needs to hear about generated records."""


def rehearsals(config: Config) -> Iterator[Rehearsal]:
    """The default on each format, with keys and in buckets; then each stage of this config."""
    keyed = {"group_by": ["host"]}
    buckets = keyed | {"every": "1m"}
    yield Rehearsal("keys", _JSON, Request(Config(drift=config.drift), keyed), output=CSV)
    yield from (Rehearsal(name, line, Request()) for name, line in _LINES.items())
    for flags in ({}, {"measure": ["distinct:x", "share:label=1"]}, {"peers": True}):
        yield Rehearsal("buckets", _JSON, Request(None, buckets | flags))
    for choice in choices_within([*config.transformers, config.detector]):
        if choice.name not in ("auto", "ensemble", "select"):
            yield _of_stage(choice)


def _of_stage(choice: Choice) -> Rehearsal:
    """On the generated fields, and on numbers for any others that its options name."""
    options = replace(choice.options, columns=Names())
    named = [re.sub(r"[*?]", "1", pattern) for pattern in choice.stage.patterns(options)]
    named += [f"x{at}" for at in range(_MORE_NUMBERS)]
    if is_detector := isinstance(choice, DetectorChoice):
        alone = Config(detector=DetectorChoice(choice.stage, options))
    else:
        alone = Config(transformers=(TransformerChoice(choice.stage, options),))
    wanted = Wanted(band=is_detector, features=not is_detector)
    return Rehearsal(choice.name, _JSON, Request(alone, {"label": "label"}), wanted, None, named)


@functools.cache
def order_forecast() -> None:
    """Its kernels take the longest. Begun at once, they are compiled while those that read are."""
    pipeline = Pipeline(Config(input=Input(time="time", features=Names(["x", "y"]))))
    with compiling.ahead(most=lanes.COUNT - 1):
        pipeline.chain.detect(Batch.of(np.empty((0, 2))), LIVE)
