"""`onad run --report`: the page follows a run."""

from pathlib import Path

from msgspec.structs import replace

from onad_cli.config.values import Names
from onad_cli.core.errors import UsageError
from onad_cli.fields.field_names import is_label
from onad_cli.report.data import ReportData
from onad_cli.report.page import plan, write_page
from onad_cli.run.events import Consumer, Scored
from onad_cli.state.model import Model

# So that a run which never ends takes bounded disk, and bounded time for each page.
_MOST_KEPT, _RECENT = 2_000_000, 500_000


class LiveReport(Consumer):
    def __init__(self, model: Model, path: str, files: list[str] | None) -> None:
        if Path(path).is_dir() or not Path(path).parent.is_dir():
            raise UsageError(f"--report: {path} is not a file in a folder that exists")
        self._model, self._path, self._files = model, path, files
        self._data: ReportData | None = None
        self._waiting: list[Scored] = []
        self._is_long = False

    def take(self, scored: Scored) -> None:
        if len(scored.records):
            self._waiting.append(scored)
        if self._waiting and self._model.pipeline:
            self._data = self._data or self._new_data()
            if self._is_long:
                self._summarise(self._data)
            for each in self._waiting:
                self._data.add(*each)
            self._waiting = []

    def _new_data(self) -> ReportData:
        settings, pipeline = self._model.config.input, self._model.pipeline
        fields = (name for each in self._waiting for name in each.records.fields)
        label = settings.label or next(filter(is_label, fields), None)
        features = Names(pipeline.numbers if pipeline else ())
        return ReportData(replace(settings, label=label, features=features))

    def write(self) -> None:
        if not (data := self._data):
            data = self._new_data()
            data.records = data.timeless = sum(len(each.records) for each in self._waiting)
            data.settings = replace(data.settings, time=None)
        write_page(self._path, data, self._files)
        self._is_long = data.kept > _MOST_KEPT

    def _summarise(self, data: ReportData) -> None:
        self._is_long = False
        data.summarise(plan(data)[0], _RECENT)
        data.notes = ["Of older records, only those that an earlier page drew are kept."]
