"""The second step of a backfill: one part's records through the ordinary pipeline."""

import bz2
import dataclasses
import gzip
import lzma
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import zstandard
from msgspec.structs import replace

from onad_cli.cluster.split import Piece, read_piece
from onad_cli.config.settings import Input
from onad_cli.files.sink import Sink
from onad_cli.formats.writer import Chunk
from onad_cli.run.event_output import output_for
from onad_cli.run.events import Block, End
from onad_cli.run.loop import Loop
from onad_cli.run.output import INCIDENTS, OutputOptions
from onad_cli.state import document
from onad_cli.state.counters import Counters
from onad_cli.state.store import read_model

_PACKERS: dict[str, Callable[[Chunk], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=3),
    ".zst": zstandard.compress,
    ".xz": partial(lzma.compress, preset=1),
    ".bz2": bz2.compress,
}


class _PackingSink(Sink):
    """Compresses as its name says. Each write is a frame of its own."""

    def send(self, data: Chunk) -> None:
        pack = _PACKERS.get(Path(self.name).suffix)
        super().send(pack(data) if pack else data)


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
    output: OutputOptions
    work: Path


@dataclass(frozen=True)
class Done:
    model: Path
    counters: Counters
    notices: list[str]


def score_part(part: Part, job: Job) -> Done:
    """Safe to repeat: the output appears under its name in one step, and is the same each time."""
    model, notices = read_model(part.model), list[str]()
    model.config = replace(model.config, input=job.settings)
    if part.lead_in:
        blocks = list(read_piece(part.lead_in, job.settings).records())[-2:]
        Loop(model, notices.append, [], frozen=True, wanted=job.output.wanted).run(
            map(Block, blocks)
        )
    model.counters = Counters()
    folder, format = Path(tempfile.mkdtemp(dir=job.work)), part.pieces[0].format
    keeps_format = job.output.only != INCIDENTS
    options = dataclasses.replace(job.output, format=format if keeps_format else None)
    with (folder / "output").open("wb") as file:
        sink = _PackingSink(file.fileno(), str(part.output))
        with output_for(sink, model, options, notices.append) as output:
            loop = Loop(model, notices.append, [output], frozen=job.frozen, wanted=options.wanted)
            for piece in part.pieces:
                loop.run(read_piece(piece, job.settings, loop.prepare))
            loop.feed(End())
        sink.sync()
    (folder / "output").replace(part.output)
    if not job.frozen:
        (folder / "model").write_bytes(document.dumps(model))
    return Done(folder / "model", model.counters, notices)
