"""Training on a whole data set, which may be larger than memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.errors import Notify, UsageError
from onad_cli.core.results import Results
from onad_cli.core.spool import Spool
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.census import Census
from onad_cli.fields.roles import require_label
from onad_cli.formats.records import Records
from onad_cli.run.first_records import build_pipeline
from onad_cli.run.intake import Intake
from onad_cli.run.lookahead import Lookahead
from onad_cli.run.stepping import stepped
from onad_cli.state.model import Model

Progress = Callable[[int, int, int], None]
"""Takes the number of the pass, the rows done in it, and the rows just added."""


def fit_model(
    model: Model, blocks: Iterable[Records], notify: Notify, progress: Progress | None = None
) -> None:
    """Resolve a new model's config from all the records, and train it. No records: no change."""
    raw, decoded, census = Spool(), Spool(), Census(model.config.input)
    try:
        for records in stepped(model, blocks, notify):
            if len(records):
                census.add(records)
                raw.append(records)
        if not census.records:
            return
        pipeline = model.pipeline or build_pipeline(model, census)
        model.templates = model.templates if model.uses_templates() else None
        label = pipeline.config.input.label
        require_label(label, census)
        normal = 0
        for batch in _decode(model, pipeline, raw, notify):
            normal += int(((batch.label != 1) & batch.learn).sum())
            for first in range(0, len(batch), pipeline.batch_rows):
                decoded.append(batch.take(slice(first, first + pipeline.batch_rows)))
        raw.close()
        if not normal:
            causes = [f"has {label} set"] * bool(label) + ["is muted"] * bool(
                model.config.input.mute
            )
            raise UsageError(f"every record {' or '.join(causes)}: there are none to learn from")
        passes = 0

        def batches() -> Iterator[Batch]:
            nonlocal passes
            passes, done = passes + 1, 0
            for batch in decoded:
                yield batch
                done += len(batch)
                if progress:
                    progress(passes, done, len(batch))

        model.counters.records = census.records
        pipeline.fit(batches)
        for each in model.late.values():
            each.rewind(slice(0, len(each.keys)))
    finally:
        raw.close()
        decoded.close()


def _decode(model: Model, pipeline: Pipeline, raw: Spool, notify: Notify) -> Iterator[Batch]:
    intake = Intake(model, notify, is_new=True, frozen=False, labels=True, late=True)
    intake.watch.is_training = True
    late, lookahead = intake.late, Lookahead(pipeline.lookahead)
    for records in raw:
        pipeline.admit(batch := intake.batch_of(records, intake.decode(records)))
        if late and batch.late:
            # Late fields are learned as they come.
            late.score(
                replace(batch, learn=batch.learn & (batch.label != 1)),
                batch.time.take,
                Results.unscored(len(batch)),
            )
        model.counters.missing_values += int(np.isnan(batch.values).sum())
        yield from (ready for _, ready in lookahead.push(None, batch))
    yield from (ready for _, ready in lookahead.flush())
    intake.watch.finish()
