"""From records to a batch that is fit to score: decoded, checked, and muted where asked."""

from onad_cli.core.batch import Batch
from onad_cli.core.errors import Notify
from onad_cli.core.templates import KIND
from onad_cli.fields.decoder import Decoded, Decoder
from onad_cli.formats.records import Records
from onad_cli.numerics.zones import settle_repeated_hour
from onad_cli.run.bucket_batch import complete
from onad_cli.run.field_watch import FieldWatch
from onad_cli.run.late_fields import LateFields
from onad_cli.run.mute import Mute
from onad_cli.state.model import Model
from onad_cli.steps.buckets.records import BucketRecords


class Intake:
    def __init__(
        self, model: Model, notify: Notify, *, is_new: bool, frozen: bool, labels: bool, late: bool
    ) -> None:
        assert model.pipeline
        settings, self._config = model.config.input, model.config
        self._last_time = model.last_time
        self.watch = FieldWatch(model, notify, is_new, frozen)
        self.late = LateFields.of(model, frozen, self.watch.say_once) if late else None
        self._message = settings.message if settings.message in settings.categories else None
        self._mute = Mute(settings, model.config.buckets.seconds, notify) if settings.mute else None
        # Under `auto`, a late number may need times though no column does.
        is_auto = model.request.merged().detector.name == "auto"
        self.has_times = bool(settings.mute or is_auto or any(p.uses_time for p in model.pipelines))
        columns = model.pipeline.columns
        self.decode = Decoder(settings, columns, model.other_fields, self.has_times, labels).decode

    def batch_of(self, records: Records, decoded: Decoded) -> Batch:
        if isinstance(records, BucketRecords):
            complete(decoded.batch, records, self._config)
            decoded.unused = tuple(records.kinds)
        if decoded.repeated is not None:
            zone = self._config.input.timezone
            settle_repeated_hour(decoded.batch.time, decoded.repeated, zone, self._last_time.read)
        if self._message:
            # The first records come back from the state with their kinds as a field.
            decoded.batch.texts[self._message] = records.derived.get(KIND) or records.text(KIND)
        if self.late and len(records):
            self.late.separate(records, decoded)
        self.watch.check(records, decoded)
        if self._mute:
            self._mute.apply(decoded.batch)
        return decoded.batch
