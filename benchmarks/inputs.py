"""Generated inputs for the benchmarks, written once into a folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

BLOCK_CELLS = 800_000
_LATE = "2026-01-02"


@dataclass(frozen=True)
class Data:
    """Records of a time, a host and some numbers."""

    format: str = "jsonl"
    rows: int = 2_000_000
    columns: int = 8
    keys: int = 50
    nested: bool = False
    digits: int = 4
    dirt: str = ""
    """`bad` spoils 1% of the lines; `quoted` quotes 1% of the numbers; `orders` reverses the keys
    of half the records; `escapes` has some in each host; `comma` writes 2,5; `units` writes 2.5 ms;
    `late` has a field more from the second day on."""

    def path(self, folder):
        path = Path(folder, "-".join(map(str, vars(self).values())) + f".{self.format}")
        if not path.exists():
            partial = path.with_suffix(".partial")
            self._write(partial)
            partial.rename(path)
        return path

    def _blocks(self):
        rng = np.random.default_rng(self.rows + self.columns)
        level, spread = rng.uniform(-50, 500, self.columns), rng.uniform(0.5, 20, self.columns)
        step = max(BLOCK_CELLS // self.columns, 1)
        for first in range(0, self.rows, step):
            count = min(step, self.rows - first)
            times = np.datetime64("2026-01-01T00:00:00") + np.arange(first, first + count)
            values = (level + spread * rng.normal(size=(count, self.columns))).round(self.digits)
            hosts = [f"host-{key}" for key in rng.integers(self.keys, size=count).tolist()]
            yield [f"{time}Z" for time in times.astype(str).tolist()], hosts, values, rng

    def _write(self, path):
        names = [f"m{column}" for column in range(self.columns)]
        if self.format == "parquet":
            import pyarrow as pa
            from pyarrow import parquet

            tables = [
                pa.table([times, hosts, *values.T], ["timestamp", "host", *names])
                for times, hosts, values, _ in self._blocks()
            ]
            parquet.write_table(pa.concat_tables(tables), path, row_group_size=100_000)
            return
        separator = ";" if self.dirt == "comma" else ","
        with path.open("wb") as file:
            if self.format == "csv":
                file.write(separator.join(["timestamp", "host", *names]).encode() + b"\n")
            for times, hosts, values, rng in self._blocks():
                rows = values.tolist()
                if self.dirt == "quoted":
                    for row, column in np.argwhere(rng.random(values.shape) < 0.01).tolist():
                        rows[row][column] = str(rows[row][column])
                records = zip(times, hosts, rows, strict=True)
                lines = [self._line(*record, names, separator, rng) for record in records]
                if self.dirt == "bad":
                    for row in np.flatnonzero(rng.random(len(lines)) < 0.01).tolist():
                        lines[row] = lines[row][: rng.integers(5, 40)]
                file.write(b"\n".join(lines) + b"\n")

    def _line(self, time, host, row, names, separator, rng):
        if self.format == "csv":
            numbers = orjson.dumps(row)[1:-1]
            if self.dirt == "comma":
                numbers = numbers.replace(b",", b";").replace(b".", b",")
            if self.dirt == "units":
                numbers = numbers.replace(b",", b" ms,") + b" ms"
            return f"{time}{separator}{host}{separator}".encode() + numbers
        numbers = dict(zip(names, row, strict=True))
        numbers = {"metrics": numbers} if self.nested else numbers
        record = {"timestamp": time, "host": host} | numbers
        if self.dirt == "orders" and rng.random() < 0.5:
            record = dict(reversed(record.items()))
        if self.dirt == "escapes":
            record["host"] = f'"{host}"\t'
        if self.dirt == "late" and time > _LATE:
            record["late"] = row[0]
        return orjson.dumps(record)
