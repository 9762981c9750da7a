"""A stream's first records, kept in the model until they settle what the config leaves open."""

from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.templates import KIND, TEMPLATE_ID
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.census import Census
from onad_cli.fields.measures import resolve_buckets
from onad_cli.fields.resolve import resolve, seldom_fields
from onad_cli.fields.roles import with_roles
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.state.model import Model


def build_pipeline(model: Model, census: Census, scores: bool = True) -> Pipeline:
    """Give the model the pipeline that this data calls for."""
    asked, census.message = model.config, model.templates.field if model.templates else None
    pipeline = Pipeline(
        (resolve_buckets if asked.buckets.every else resolve)(asked, census, scores), scores
    )
    model.pipeline, model.config, model.first_records = pipeline, pipeline.config, []
    late = (
        [] if asked.buckets.every else seldom_fields(asked, with_roles(asked.input, census), census)
    )
    seen = (name for name, tally in census.fields.items() if tally.content != "nothing")
    used = {*model.config.input.features, *late}
    model.other_fields = [
        n for n in dict.fromkeys([*seen, *census.format.unwatched]) if n not in used
    ]
    return pipeline


class FirstRecords:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.earlier = len(model.first_records)
        """Those that earlier runs have kept."""
        self._lines: list[int] = []
        self._latest: Records | None = None
        self._misfits = 0

    @property
    def has_enough(self) -> bool:
        return len(self._model.first_records) == WARM_UP

    @property
    def has_records(self) -> bool:
        return bool(self._lines)

    @property
    def is_first_run(self) -> bool:
        return self.has_records and not self.earlier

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

    def census(self) -> tuple[Census, Records]:
        model, latest = self._model, self._latest
        if latest and self._misfits == len(model.first_records):
            raise UsageError(f"{latest.source}: no line fits the format {latest.format.name}")
        first = object_records(model.first_records, latest.source if latest else "state")
        census = Census(model.config.input)
        if latest:
            first.decimal, first.lines[self.earlier :] = latest.decimal, self._lines
        census.add(first)
        for name in (KIND, TEMPLATE_ID):
            census.fields.pop(name, None)
        if latest:
            census.has_fixed_fields, census.format = latest.has_fixed_fields, latest.format
        return census, first
