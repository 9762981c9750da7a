import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from onad_cli.cluster.backfill import Backfill, connect
from onad_cli.cluster.one_part import score_in_one_part
from onad_cli.cluster.score import Job
from onad_cli.commands import options
from onad_cli.commands.options import (
    InputFlags,
    checked_extras,
    checked_filter,
    option,
    with_option_groups,
)
from onad_cli.commands.terminal import Terminal
from onad_cli.core.errors import UsageError
from onad_cli.core.templates import TEMPLATE_ID
from onad_cli.files.compression import SUFFIXES
from onad_cli.formats.registry import JSONL
from onad_cli.run.events import records_in
from onad_cli.run.inputs import Inputs
from onad_cli.run.output import INCIDENTS, OutputOptions
from onad_cli.run.resolver import Resolver
from onad_cli.run.stepping import stepped
from onad_cli.state.model import Model
from onad_cli.state.store import open_model
from onad_cli.steps.templates.known import KnownTemplates

_CLUSTER = "Cluster"


@with_option_groups
def backfill(
    *,
    files: Annotated[
        list[str], typer.Argument(help="Input files, oldest first.", show_default=False)
    ],
    output: Annotated[
        str, option("A folder for the parts.", None, "-o", "--output", metavar="DIR")
    ],
    config: options.ConfigName = None,
    state: options.StatePath = None,
    frozen: options.Frozen = False,
    only: options.Only = None,
    extras: options.With = None,
    prefix: options.Prefix = "onad_",
    scheduler: Annotated[
        str | None,
        option("A Dask scheduler. Default: a local cluster.", _CLUSTER, metavar="ADDRESS"),
    ] = None,
    workers: Annotated[
        int | None, option("For a local cluster. Default: one a core.", _CLUSTER, min=1)
    ] = None,
    parts: Annotated[
        int | None,
        option(
            "How many to split the keys into. Default: two a thread.", _CLUSTER, min=1, max=10_000
        ),
    ] = None,
    wait: options.Wait = 0.0,
    quiet: options.Quiet = False,
    flags: InputFlags,
) -> int:
    """Score history on a Dask cluster, split by key. Workers must see the files and the folder.

    Example: onad backfill 2026-*.jsonl --group-by host --state model.yaml -o scored
    """
    folder = Path(output).absolute()
    how = OutputOptions(None, checked_filter(only), prefix, wanted=checked_extras(extras))
    if "-" in files or any(Path(name).exists() and not Path(name).is_file() for name in files):
        raise UsageError("backfill reads regular files; for a pipe, use `onad run`")
    if any(folder.glob("part-*")):
        raise UsageError(f"{output} already holds parts: give -o a new folder")
    with ExitStack() as stack:
        model, store = open_model(stack, state, flags.request(config), frozen, wait)
        terminal = stack.enter_context(Terminal(quiet))
        inputs = Inputs(files, model.config.input, terminal)
        inputs.bad.model = model
        if model.config.buckets.every:
            folder.mkdir(parents=True, exist_ok=True)
            score_in_one_part(
                model, inputs, folder, how, terminal.say, frozen=frozen, goes_on=bool(store)
            )
            if store:
                store.save(model)
            return inputs.bad.status
        if not _resolve(model, inputs, terminal, frozen):
            return 0
        if not (frozen or model.config.input.group_by):
            raise UsageError("a model that learns is split by key: give --group-by, or --frozen")
        client = stack.enter_context(connect(scheduler, workers))
        folder.mkdir(parents=True, exist_ok=True)
        work = stack.enter_context(
            tempfile.TemporaryDirectory(dir=folder, prefix=".work-", ignore_cleanup_errors=True)
        )
        job = Backfill(client, model, Job(model.config.input, frozen, how, Path(work)))
        job.split(files, parts)
        for name, rejects in job.rejects():
            inputs.bad.report(name, rejects[:1] if inputs.settings.strict else rejects)
            if inputs.settings.strict:
                return inputs.bad.status
        extension = _extension(files[0], job.is_converted or how.only == INCIDENTS)
        for notice in job.score(lambda number: folder / f"part-{number:05d}{extension}"):
            terminal.say(notice)
        if store:
            store.save(model)
    if terminal.is_watched:
        terminal.say(f"scored into {output}")
    return inputs.bad.status


def _resolve(model: Model, inputs: Inputs, terminal: Terminal, frozen: bool) -> bool:
    """Resolve the config as `onad run` would. Returns False if there are no records."""
    if frozen:
        model.require_trained()
    inputs.check_files()
    if not model.pipeline:
        resolver = Resolver(model, terminal.say)
        if not resolver.survey(stepped(model, records_in(inputs.events()), terminal.say)):
            return False
        resolver.resolve()
        if model.templates and not model.counters.records:
            # The workers will read these records again.
            model.templates = KnownTemplates(model.templates.field)
    if TEMPLATE_ID in model.config.input.group_by:
        raise UsageError("records cannot be split by their templates: use `onad run`")
    if model.pipeline and model.pipeline.lookahead:
        raise model.pipeline.lookahead.error("backward and linear cannot be split: use `onad run`")
    return True


def _extension(name: str, is_json: bool) -> str:
    """That of the input, with its compression. Scored lines and events are JSON."""
    path = Path(name)
    packing = path.suffix if path.suffix in SUFFIXES else ""
    own = Path(path.stem).suffix if packing else path.suffix
    return (f".{JSONL.name}" if is_json else own) + packing
