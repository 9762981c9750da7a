from typing import Annotated

from msgspec.structs import replace

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.commands.terminal import Terminal
from onad_cli.formats.registry import INPUT_FORMATS
from onad_cli.report.data import ReportData
from onad_cli.report.page import write_page
from onad_cli.report.scored import guessed_settings, results_in, unread_time
from onad_cli.report.screen import draw_report
from onad_cli.report.words import remarks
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
        # Once scored, such records are JSON.
        settings = replace(settings, format=None, pattern=None)
    with Terminal(quiet) as terminal:
        inputs = Inputs(files, settings, terminal)
        inputs.refuse_as_output(output)
        census, events = with_census(inputs.reported_events(), settings)
        data = ReportData(guessed_settings(settings, prefix, census) if census else settings)
        for records in records_in(events):
            data.add(records, results_in(records, prefix))
        if census and (name := unread_time(data.settings, census)):
            data.notes.append(f"'{name}' was not read as a time: give --time and --time-format.")
        if data.seems_grouped and data.scored:
            data.notes.append("Many records have no score. If `run` had --group-by, give it here.")
        if output:
            write_page(output, data, files)
            for remark in remarks(data):
                terminal.say(remark)
    if not output:
        draw_report(data)
    return inputs.bad.status
