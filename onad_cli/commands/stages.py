from typing import Annotated

import typer

from onad_cli.commands import options
from onad_cli.commands.options import option
from onad_cli.config.load import shipped_configs
from onad_cli.core.errors import UsageError, listing, suggest
from onad_cli.report.tables import console, print_json, table
from onad_cli.stages.catalogue import all_stages, describe_stage, json_schema


def stages(
    name: Annotated[str | None, typer.Argument(help="Show this stage's options.")] = None,
    schema: Annotated[bool, option("Print the config's JSON Schema.", None, "--schema")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List the transformers and detectors, or describe one.

    Example: onad stages half_space_trees
    """
    if schema:
        print_json(json_schema())
        return
    catalogue = {stage.name: describe_stage(family, stage) for family, stage in all_stages()}
    if name is not None and name not in catalogue:
        raise UsageError(f"no stage '{name}' {suggest(name, catalogue, 'stages')}")
    if as_json:
        print_json(catalogue[name] if name else list(catalogue.values()))
        return
    screen = console()
    if name is None:
        for kind in ("transformer", "detector"):
            rows = [(s["name"], s["summary"]) for s in catalogue.values() if s["kind"] == kind]
            screen.print(table((f"{kind}s", ""), rows), "", sep="\n")
        screen.print(f"shipped configs, for -c: {listing(shipped_configs())}")
        return
    stage = catalogue[name]
    screen.print(f"{name} ({stage['kind']}; takes {', '.join(stage['takes'])})", style="bold")
    screen.print("\n\n".join([stage["summary"], *stage["details"], ""]), end="")
    columns = ("name", "type", "default", "description")
    screen.print(
        table(("option", *columns[1:]), ([o[c] for c in columns] for o in stage["options"]))
    )
