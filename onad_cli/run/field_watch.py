"""Speaking up, once each, about fields that cannot be read, never come, or come too late."""

from onad_cli.core.errors import Notify, UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import matching
from onad_cli.fields.decoder import Decoded
from onad_cli.fields.field_names import is_bookkeeping
from onad_cli.fields.resolve import missing_field
from onad_cli.formats.numbers import MISSING
from onad_cli.formats.records import Records
from onad_cli.state.model import Model

_MOST_FIELDS_WATCHED = 200
_MOST_FIELDS_NAMED = 10


class FieldWatch:
    def __init__(self, model: Model, notify: Notify, is_new: bool) -> None:
        self._model, self._notify = model, notify
        self._said: set[str] = set()
        settings = model.config.input
        self._usual = {*model.other_fields, settings.time, settings.label, *settings.group_by}
        self._known = set(self._usual)
        self._is_choice_open = not model.given.input().get("features")
        self._named = 0
        self._never_seen: set[str] | None = None
        self._fields: dict[str, None] = {}
        self._records = 0
        self._must_appear = set(settings.features if is_new else ())
        """Features whose absence from the whole run is an error."""

    def say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._notify(message)

    def check(self, records: Records, decoded: Decoded) -> None:
        for problem in decoded.problems:
            # Doubt at the start is about the whole file. Later, it must not end a long run.
            if problem.is_ambiguous and self._records + problem.row < WARM_UP:
                raise UsageError(str(problem))
            self._model.counters.unreadable_values += problem.count
            self.say_once(f"value {problem.field}", f"{problem}; such values count as missing")
        if not len(records):
            return
        if decoded.absent and records.has_fixed_fields:
            raise missing_field(decoded.absent[0], "the model's field", list(records.fields))
        absent = set(decoded.absent)
        self._never_seen = absent if self._never_seen is None else self._never_seen & absent
        self._records += len(records)
        if self._never_seen and len(self._fields) < _MOST_FIELDS_WATCHED:
            self._fields |= dict.fromkeys(records.fields)
        if self._records >= WARM_UP > self._records - len(records):
            self._refuse_other_data()
        if self._is_choice_open and not self._known.issuperset(decoded.unused):
            self._check_new(records, [name for name in decoded.unused if name not in self._known])

    def _check_new(self, records: Records, names: list[str]) -> None:
        settings, names = self._model.config.input, names[:_MOST_FIELDS_WATCHED]
        for name, status in zip(names, records.numbers(names)[1].T, strict=True):
            is_left_out = is_bookkeeping(name) or any(matching(p, [name]) for p in settings.ignore)
            if (status < MISSING).any() and not is_left_out and self._named < _MOST_FIELDS_NAMED:
                features = (
                    [*settings.features, name] if len(settings.features) < 10 else ["...", name]
                )
                way = f"to use it, start a new model with --features {','.join(features)}"
                self._notify(f"the new numeric field '{name}' is not scored: {way}")
                self._model.other_fields.append(name)
                self._named += 1
            if (status != MISSING).any():
                self._known.add(name)
        self._is_choice_open = len(self._known) < len(self._usual) + _MOST_FIELDS_WATCHED

    def _refuse_other_data(self) -> None:
        """No feature at all, and fields that the model never met: this is another data set."""
        settings, never_seen = self._model.config.input, self._never_seen or set()
        if never_seen.issuperset(settings.features) and not self._usual.issuperset(self._fields):
            raise missing_field(settings.features[0], "the model's field", list(self._fields))

    def finish(self) -> None:
        self._refuse_other_data()
        for name in self._model.config.input.features:
            if name in self._must_appear and name in (self._never_seen or ()):
                raise missing_field(name, "feature", list(self._fields))
