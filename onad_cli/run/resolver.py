"""A stream's first records, kept until they can settle what the config leaves open."""

from collections.abc import Iterable, Iterator
from itertools import chain

from onad_cli.config.load import Request
from onad_cli.config.settings import Config, Input
from onad_cli.core.errors import Notify, UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.templates import KIND, TEMPLATE_ID
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.census import Census
from onad_cli.fields.resolve import resolve, seldom_fields
from onad_cli.fields.roles import long_format_key, require_label, with_roles
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.run.events import Block, Event
from onad_cli.run.scorer import BlockScorer
from onad_cli.run.stepping import uses_templates
from onad_cli.state.model import Model


def build_pipeline(model: Model, census: Census, scores: bool = True) -> Pipeline:
    """Give the model the pipeline that this data calls for."""
    census.message = model.templates.field if model.templates else None
    pipeline = Pipeline(resolve(model.config, census, scores), scores)
    late = seldom_fields(model.config, with_roles(model.config.input, census), census)
    model.pipeline, model.config, model.first_records = pipeline, pipeline.config, []
    used = {*model.config.input.features, *late}
    model.other_fields = [
        name
        for name, tally in census.fields.items()
        if name not in used and tally.content != "nothing"
    ]
    unwatched = (name for name in census.format.unwatched if name not in used)
    model.other_fields = list(dict.fromkeys([*model.other_fields, *unwatched]))
    return pipeline


class Resolver:
    """The records are kept in the model, so a later run carries on from them."""

    def __init__(self, model: Model, notify: Notify, wanted: Wanted = SCORES) -> None:
        self._model, self._notify, self._wanted = model, notify, wanted
        self._earlier = len(model.first_records)
        self._lines: list[int] = []
        self._latest: Records | None = None
        self._is_checked, self._misfits = False, 0

    @property
    def has_enough(self) -> bool:
        return len(self._model.first_records) == WARM_UP

    @property
    def has_records(self) -> bool:
        return bool(self._lines)

    def keep(self, records: Records) -> None:
        first = records.split(WARM_UP - len(self._model.first_records))[0]
        flats = first.flat()
        for name in (KIND, TEMPLATE_ID) if first.derived else ():
            for flat, cell in zip(flats, first.derived[name].strings(), strict=True):
                flat |= {name: cell} if cell else {}
        self._model.first_records += flats
        self._lines += first.lines.tolist()
        self._misfits += len(first.misfits())
        self._latest = first if len(first) else self._latest

    def survey(self, blocks: Iterable[Records]) -> bool:
        """Read no more than it takes. Returns whether there were any records."""
        for records in blocks:
            self.keep(records)
            if self.has_enough:
                break
        return self.has_records

    def census(self) -> tuple[Census, Records]:
        assert self._latest
        if self._misfits == len(self._model.first_records):
            raise UsageError(
                f"{self._latest.source}: no line fits the format {self._latest.format.name}"
            )
        first = object_records(self._model.first_records, self._latest.source)
        first.decimal, first.lines[self._earlier :] = self._latest.decimal, self._lines
        census = Census(self._model.config.input)
        census.add(first)
        for name in (KIND, TEMPLATE_ID):
            census.fields.pop(name, None)
        census.has_fixed_fields, census.format = self._latest.has_fixed_fields, self._latest.format
        return census, first

    def resolve(self, passed_on: int = 0) -> BlockScorer:
        """A scorer that has learned the records of earlier runs, and the first so many of this."""
        census, first = self.census()
        pipeline = build_pipeline(self._model, census, not self._wanted.features)
        require_label(pipeline.config.input.label if pipeline.uses_label else None, census)
        for advice in pipeline.chain.advice():
            self._notify(advice)
        if not pipeline.keys.grouped and (key := long_format_key(census)):
            way = f"for a model of each, add --group-by {','.join(key)}"
            self._notify(f"these records look like samples of several series: {way}")
        if not uses_templates(self._model, self._wanted):
            self._model.templates = None
        scorer = BlockScorer(self._model, self._notify, False, self._wanted, is_new=True)
        scorer.watch.is_first_run = not self._earlier
        scorer.learn(first.split(self._earlier + passed_on)[0])
        return scorer

    def check(self) -> None:
        """The input ends too soon to resolve the config. A first run still says what is wrong."""
        if self._latest and not (self._is_checked or self._earlier):
            self._is_checked = True
            census, first = self.census()
            trial = Model(self._model.config, self._model.request, templates=self._model.templates)
            build_pipeline(trial, census)
            scorer = BlockScorer(trial, self._notify, False, SCORES, is_new=True)
            scorer.watch.check(first, scorer.decode(first))
            scorer.watch.finish()


def with_census(events: Iterable[Event], settings: Input) -> tuple[Census | None, Iterator[Event]]:
    """For commands that read fields with no model: what `run` would go by, and the same events."""
    resolver = Resolver(Model.new(Request(Config(input=settings))), lambda notice: None)
    first, rest = list[Event](), iter(events)
    for event in rest:
        first.append(event)
        if isinstance(event, Block) and resolver.survey([event.records]) and resolver.has_enough:
            break
    return resolver.census()[0] if resolver.has_records else None, chain(first, rest)
