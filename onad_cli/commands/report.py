from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.commands.terminal import Terminal
from onad_cli.core.errors import listing
from onad_cli.files.atomic import replace_file
from onad_cli.formats.registry import INPUT_FORMATS
from onad_cli.report.data import ReportData
from onad_cli.report.page import render_page
from onad_cli.report.screen import draw_report
from onad_cli.run.events import records_in
from onad_cli.run.inputs import Inputs
from onad_cli.run.resolver import with_census


@with_option_groups
def report(
    *,
    files: options.Files = None,
    output: Annotated[
        str | None,
        option("Write an HTML page, not to the terminal.", None, "-o", "--output", metavar="FILE"),
    ] = None,
    config: options.ConfigName = None,
    prefix: options.Prefix = "onad_",
    quiet: options.Quiet = False,
    flags: InputFlags,
) -> int:
    """Draw scored records: features and score over time, incidents, and the worst keys.

    Example: onad run metrics.csv | onad report -o page.html
    """
    asked = flags.request(config).merged()
    settings = (
        replace(asked.input, time=None, time_format=None) if asked.buckets.every else asked.input
    )
    if settings.pattern or (settings.format and INPUT_FORMATS[settings.format].shapes_fields):
        settings = replace(
            settings, format=None, pattern=None
        )  # once scored, such records are JSON
    with Terminal(quiet) as terminal:
        inputs = Inputs(files, settings, terminal)
        inputs.refuse_as_output(output)
        census, events = with_census(inputs.reported_events(), settings)
        if not census:
            terminal.say("no records, so no report")
            return inputs.bad.status
        data = ReportData(settings, prefix, census)
        for records in records_in(events):
            data.add(records)
    if output:
        title = listing((Path(name).name for name in files or ["Anomalies"]), 3)
        replace_file(Path(output), [render_page(data, title)], new_mode=0o666, durable=False)
    else:
        draw_report(data)
    return inputs.bad.status
