"""Speaking up, once each, about fields that cannot be read, never come, or come too late."""

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.errors import Notify, UsageError, listing
from onad_cli.core.limits import COLUMNS, WARM_UP
from onad_cli.core.names import matching
from onad_cli.core.templates import TEMPLATE_ID
from onad_cli.fields.decoder import Decoded
from onad_cli.fields.field_names import is_bookkeeping, is_level
from onad_cli.fields.roles import missing_field
from onad_cli.formats.numbers import MISSING
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import any_of
from onad_cli.state.model import Model

_MOST_FIELDS_WATCHED = 200
_MOST_FIELDS_NAMED = 10
_LINES_TO_JUDGE_BY, _FEW_KINDS = 200, 2


class FieldWatch:
    """Only a model's first records can stop a run: later, two runs must do what one would.

    A frozen run is a stream of its own, so there its first records count.
    """

    def __init__(self, model: Model, notify: Notify, is_new: bool, frozen: bool) -> None:
        self._model, self._notify = model, notify
        self._said: set[str] = set()
        settings = model.config.input
        self._usual = {*model.other_fields, settings.time, settings.label, *settings.group_by}
        self._known = set(self._usual)
        is_named = model.request.merged().input.features or model.config.buckets.every
        self._is_choice_open = not (is_named or settings.metric_type)
        self._named = 0
        self.is_first_run = is_new
        """Then a feature that never comes is an error."""
        self.is_training = False
        """Then any ambiguous value is an error, and any label that cannot be read."""
        self._frozen = frozen
        self._records = 0 if is_new or frozen else WARM_UP
        self._lines_before = model.templates.records if model.templates and not is_new else 0
        self._never_seen: set[str] | None = None
        self._fields: dict[str, None] = {}

    def say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._notify(message)

    def check(self, records: Records, decoded: Decoded) -> None:
        for problem in decoded.problems:
            is_early = self.is_training or self._records + problem.row < WARM_UP
            is_label = self.is_training and problem.field == self._model.config.input.label
            if (problem.is_ambiguous and is_early) or is_label:
                raise UsageError(str(problem))
            self._model.counters.count_unread(problem.count, problem.is_ambiguous)
            self.say_once(f"value {problem.field}", f"{problem}; such values count as missing")
        if not len(records):
            return
        if not self._model.config.input.message and len(misfits := records.misfits()):
            misfit = f"{records.where(misfits[0])} does not fit the format {records.format.name}"
            self.say_once("misfits", f"{misfit}; such lines are kept, but not scored")
        if decoded.absent and records.has_fixed_fields:
            raise missing_field(decoded.absent[0], "the model's field", list(records.fields))
        absent = set(decoded.absent)
        self._never_seen = absent if self._never_seen is None else self._never_seen & absent
        self._records += len(records)
        if self._never_seen and len(self._fields) < _MOST_FIELDS_WATCHED:
            self._fields |= dict.fromkeys(records.fields)
        if decoded.batch.late and decoded.batch.late.stop[-1]:
            self._never_seen = set() if self._frozen else self._never_seen
        if self._records >= WARM_UP > self._records - len(records):
            self._refuse_other_data()
        self._check_templates()
        if decoded.batch.buckets is None:
            self._count_featureless(records, decoded.batch)
        if self._is_choice_open and not self._known.issuperset(decoded.unused):
            self._check_new(records, [name for name in decoded.unused if name not in self._known])

    def _count_featureless(self, records: Records, batch: Batch) -> None:
        """A model that is given none of its features must not look healthy, even in short runs."""
        values, model = batch.values, self._model
        is_blank = np.isnan(values[:, 0]) if values.size else np.ones(len(batch), np.bool_)
        if not any_of(is_blank):
            model.featureless = 0
            return
        is_blank &= np.isnan(values).all(axis=1)
        for text in batch.texts.values():
            is_blank &= text.start == text.end
        if batch.late:
            is_blank &= ~batch.late.stands_in
        rows = np.arange(len(batch))
        streak = rows - np.maximum.accumulate(np.where(is_blank, -1 - model.featureless, rows))
        model.featureless = int(streak[-1])
        if len(long := np.flatnonzero(streak >= WARM_UP)):
            problem = f"{WARM_UP} records in a row have none of the model's features"
            features = listing(model.config.input.features, 5)
            self.say_once("featureless", f"{records.where(long[0])}: {problem} ({features})")

    def _check_templates(self) -> None:
        """Once in a model's life: lines that are all alike to it must not look healthy."""
        known, settings = self._model.templates, self._model.config.input
        if known and self._lines_before < _LINES_TO_JUDGE_BY <= known.records:
            self._lines_before = known.records
            is_all = all(name == settings.message or is_level(name) for name in settings.features)
            if is_all and (known.size <= _FEW_KINDS or TEMPLATE_ID in settings.group_by):
                problem = "only the kind of each message is watched, and it hardly varies"
                self._notify(
                    f"{problem}: name its numbers with --pattern, or count it with --every"
                )

    def _check_new(self, records: Records, names: list[str]) -> None:
        settings = self._model.config.input
        for name in names[:_MOST_FIELDS_WATCHED]:
            if is_bookkeeping(name) or any(matching(p, [name]) for p in settings.ignore):
                self._known.add(name)
        names = [name for name in names[:_MOST_FIELDS_WATCHED] if name not in self._known]
        is_number = records.numbers(names)[1] < MISSING
        found = sorted(
            (int(rows.argmax()), n)
            for n, rows in zip(names, is_number.T, strict=True)
            if rows.any()
        )
        for _, name in found[: _MOST_FIELDS_NAMED - self._named]:
            features = [*settings.features, name] if len(settings.features) < 10 else ["...", name]
            way = f"to use it, run with --adapt --features {','.join(features)}"
            self._notify(f"the new numeric field '{name}' is not scored: {way}")
            self._model.other_fields.append(name)
            self._known.add(name)
            self._named += 1
        self._is_choice_open = self._named < _MOST_FIELDS_NAMED and len(self._known) < COLUMNS

    def _refuse_other_data(self) -> None:
        """No feature at all, and fields that the model never met: this is another data set."""
        features, never_seen = self._model.config.input.features, self._never_seen or set()
        if (
            self._frozen
            and never_seen.issuperset(features)
            and not self._usual.issuperset(self._fields)
        ):
            raise missing_field(features[0], "the model's field", list(self._fields))

    def finish(self) -> None:
        self._refuse_other_data()
        for name in self._model.config.input.features if self.is_first_run else ():
            if name in (self._never_seen or ()):
                raise missing_field(name, "feature", list(self._fields))
