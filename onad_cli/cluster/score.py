"""The second step of a backfill: one part's records through the ordinary pipeline."""

import gzip
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import zstandard
from msgspec.structs import replace

from onad_cli.cluster.split import Piece, read_piece
from onad_cli.config.settings import Input
from onad_cli.formats.registry import writer_for
from onad_cli.formats.writer import Chunk, Style, Writer
from onad_cli.run.loop import Purpose, Stream
from onad_cli.state import document
from onad_cli.state.store import read_model

_PACKERS: dict[str, Callable[[Chunk], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=3),
    ".zst": zstandard.compress,
}


@dataclass(frozen=True)
class Part:
    pieces: list[Piece]
    lead_in: Piece | None
    """The stretch before, which a frozen model reads only for its lags and open incidents."""
    model: Path
    output: Path


@dataclass(frozen=True)
class Job:
    settings: Input
    frozen: bool
    prefix: str
    only: str | None
    work: Path


@dataclass(frozen=True)
class Done:
    model: Path
    counters: Counter[str]
    notices: list[str]


def score_part(part: Part, job: Job) -> Done:
    """Safe to repeat: the output appears under its name in one step, and is the same each time."""
    model, notices = read_model(part.model), list[str]()
    model.config = replace(model.config, input=job.settings)
    stream = Stream(model, notices.append, Purpose(frozen=job.frozen))
    if part.lead_in:
        for records in list(read_piece(part.lead_in, job.settings, lambda records: None))[-2:]:
            list(stream.feed(records))
    model.counters.clear()
    folder, pack = Path(tempfile.mkdtemp(dir=job.work)), _PACKERS.get(part.output.suffix)
    with (folder / "output").open("wb") as file:
        for chunk in filter(None, _encoded(stream, part, job, notices)):
            file.write(pack(chunk) if pack else chunk)
        file.flush()
        os.fsync(file.fileno())
    (folder / "output").replace(part.output)
    if not job.frozen:
        (folder / "model").write_bytes(document.dumps(model))
    return Done(folder / "model", model.counters, notices)


def _encoded(stream: Stream, part: Part, job: Job, notices: list[str]) -> Iterator[Chunk]:
    blocks = (r for piece in part.pieces for r in read_piece(piece, job.settings, stream.prepare))
    kind = part.pieces[0].format
    style = Style(job.prefix, bool(stream.model.config.drift), notify=notices.append)
    writer: Writer = writer_for("jsonl" if kind == "lines" else kind, style)
    for records, results in stream.run(blocks):
        writer.check_names(records)
        yield from writer.encode(records, results, results.rows(job.only))
    yield writer.close()
