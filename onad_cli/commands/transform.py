import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.results import Results
from onad_cli.files.journal import Sink
from onad_cli.formats.csv.reader import CsvRecords
from onad_cli.formats.records import Records
from onad_cli.formats.writer import Chunk
from onad_cli.run.features import FeatureTable, frozen_names
from onad_cli.run.inputs import Intake, read_only_model
from onad_cli.run.loop import Purpose, Stream
from onad_cli.run.output import Outlet, natural_format
from onad_cli.state import document
from onad_cli.state.model import Model


@with_option_groups
def transform(
    *,
    files: options.Files = None,
    config: options.ConfigName = None,
    state: options.StatePath = None,
    frozen: options.Frozen = False,
    output_format: Annotated[
        str | None, option("jsonl, csv or tsv. Default: as the input.", metavar="FORMAT")
    ] = None,
    sparse: Annotated[bool, option("Leave zeros out of JSON.", None, "--sparse")] = False,
    sparse_threshold: Annotated[
        float, option("Do so in rows with a smaller share of non-zeros.", min=0, max=1)
    ] = 0.0,
    quiet: options.Quiet = False,
    flags: InputFlags,
) -> int:
    """Print the features that the detector would see, flat and by name. The state is only read.

    Example: onad transform sample.csv --state model.yaml --frozen
    """
    sparse_below = math.inf if sparse else sparse_threshold
    if output_format not in ((None, "jsonl") if sparse_below else (None, "jsonl", "csv", "tsv")):
        raise UsageError("transform writes jsonl, csv or tsv, and sparse output is jsonl")
    model = read_only_model(state, flags.request(config))
    outlet, encode = Outlet(Sink(1, "stdout")), None
    count = printed = 0
    with Intake(files, model.config.input, quiet) as intake:
        intake.pace.on_idle, intake.terminal.shares_screen = outlet.flush, outlet.sink.is_terminal
        stream = Stream(model, intake.terminal.say, Purpose(frozen, features=True, scores=False))
        try:
            for records, results in stream.run(intake.each(stream.prepare)):
                if not len(records):
                    continue
                if not encode:
                    chosen = output_format or ("jsonl" if sparse_below else natural_format(records))
                    header, encode = _encoder(model, frozen, chosen, records, sparse_below)
                    outlet.sink.write(header)
                outlet.put(partial(_as_chunks, encode, results), len(records))
                count, printed = count + len(records), printed + len(results.features)
        finally:
            outlet.flush()
        if count and not printed and not frozen:
            way = "for a small table, use `onad fit` and then `onad transform --frozen`"
            intake.terminal.say(f"a key's first {WARM_UP} records are its warm-up; {way}")
    return intake.status


def _as_chunks(encode: Callable[[Results], bytes], results: Results) -> list[Chunk]:
    return [encode(results)]


def _encoder(
    model: Model, frozen: bool, output_format: str, records: Records, sparse_below: float
) -> tuple[bytes, Callable[[Results], bytes]]:
    """The header, and the function that writes rows."""
    assert model.pipeline
    chain = model.pipeline.chain
    copy = document.load(document.dumps(model), "state").pipeline if frozen else None
    table = FeatureTable(chain.columns, frozen_names(copy) if copy else None)
    if output_format == "jsonl":
        return b"", partial(table.as_jsonl, sparse_below=sparse_below)
    for stage in chain.transformers:
        if stage.names_grow and not frozen:
            way = "use --frozen with a fitted --state, or --output-format jsonl"
            raise stage.error(f"its vocabulary still grows, and CSV has a fixed header: {way}")
    separator, line_end = ",", b"\n"
    if isinstance(records, CsvRecords):
        separator, line_end = chr(records.dialect.separator), records.dialect.line_end
    separator = "\t" if output_format == "tsv" else separator
    header = table.csv_header(separator, line_end)
    return header, partial(table.as_csv, separator=separator, line_end=line_end)
