"""What a batch of buckets needs besides their measures."""

import numpy as np

from onad_cli.config.measures import COUNT
from onad_cli.config.settings import Config
from onad_cli.core.batch import Batch
from onad_cli.core.templates import KIND
from onad_cli.steps.buckets.records import BucketRecords
from onad_cli.steps.peers import compare


def complete(batch: Batch, records: BucketRecords, config: Config) -> None:
    by_column = {measure.column: measure for measure in config.buckets.measure}
    measures, counts = [by_column[name] for name in config.input.features], records.measures[COUNT]
    batch.buckets = records.facts
    if KIND in records.derived:
        batch.texts[KIND] = records.derived[KIND]
    if config.buckets.peers:
        batch.peers = compare(batch.values, counts, records.starts, measures)
    elif records.is_partial.any():
        # Too few records are no news in part of an interval, and make the other measures noisy.
        usual = np.where(records.facts["usual"] > 0, records.facts["usual"], np.inf)
        batch.values[records.is_partial & (counts < usual)] = np.nan
