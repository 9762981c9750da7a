"""What someone who wants speed would write: a rolling z-score in Polars, on JSON Lines or CSV."""

import sys

import polars as pl

WINDOW, THRESHOLD = 1000, 32
path, is_csv = sys.argv[1], sys.argv[1].endswith(".csv")
records = pl.scan_csv(path) if is_csv else pl.scan_ndjson(path)
numbers = pl.col(pl.Float64)
z = (numbers - numbers.rolling_mean(WINDOW).shift()) / numbers.rolling_std(WINDOW).shift()
scored = records.with_columns(score=pl.sum_horizontal(z**2))
scored = scored.with_columns(anomaly=pl.col("score") > THRESHOLD)
(scored.sink_csv if is_csv else scored.sink_ndjson)(sys.stdout.buffer)
