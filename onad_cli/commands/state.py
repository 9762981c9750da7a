import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

import typer

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option
from onad_cli.core.errors import OnadError, UsageError, listing, printable, suggest
from onad_cli.core.keys import Key, key_fields, key_name
from onad_cli.files.sink import Sink
from onad_cli.report.state_view import print_overview
from onad_cli.report.tables import console, figure, print_json, table
from onad_cli.state import document
from onad_cli.state.key_choice import KeyChoice, forget, keys_in
from onad_cli.state.magnifier import from_magnifier, to_magnifier
from onad_cli.state.model import Model
from onad_cli.state.overview import differences, overview
from onad_cli.state.pieces import Skeleton
from onad_cli.state.store import Store, edited_model, read_model, read_skeleton

state = typer.Typer(no_args_is_help=True, help="Look at, compare, edit and move models.")
State = Annotated[str, typer.Argument(help="A state file.", show_default=False)]
_KEY = "FIELD=VALUE"
_KEYS_SHOWN = 5
_CHANGES_SHOWN = 30


@state.command()
def show(
    path: State,
    key: Annotated[list[str] | None, option("Show these keys, in words.", metavar=_KEY)] = None,
    as_json: options.AsJson = False,
) -> None:
    """Print what each stage has learned, the open incidents, and what was accepted.

    Example: onad state show model.yaml --key host=web-1
    """
    model = read_model(path, allow_export=True)
    group_by, keys = model.config.input.group_by, keys_in(model)
    slots = _chosen(keys, key, group_by) if key else list(range(len(keys)))
    if key and not model.pipeline:
        print("in warm-up: the fields are chosen from the first 30 records", file=sys.stderr)
    content = overview(model, slots if key or as_json else slots[:_KEYS_SHOWN])
    chosen = {tuple(key_fields(group_by, keys[slot]).items()) for slot in slots} if key else ()
    for name in ("open_incidents", "accepted") if key else ():
        content[name] = [each for each in content[name] if tuple(each["key"].items()) in chosen]
    if as_json:
        print_json(content)
    else:
        is_chosen = bool(key) or len(keys) == 1
        names = [key_name(group_by, each) for each in keys] if model.pipeline else []
        print_overview(content, names, bool(model.pipeline), is_chosen)


def _chosen(keys: list[Key], terms: list[str], group_by: Sequence[str]) -> list[int]:
    """A term is also taken as a whole key, with its parts joined by commas."""
    names = [key_name(group_by, key) for key in keys]
    if set(terms) <= set(names) or not all("=" in term for term in terms):
        for unknown in set(terms) - set(names):
            raise UsageError(f"the state has no key '{unknown}' {suggest(unknown, names, 'keys')}")
        return [slot for slot, name in enumerate(names) if name in terms]
    choice = KeyChoice.parse(terms, group_by)
    if not (slots := [slot for slot, key in enumerate(keys) if key in choice]):
        raise choice.none_among(keys)
    return slots


@state.command("forget")
def forget_keys(
    path: State,
    key: Annotated[list[str], option("The keys to drop; VALUE may be a glob.", metavar=_KEY)],
    wait: options.Wait = 0.0,
) -> None:
    """Drop all that is known of some keys. Their open incidents end.

    Example: onad state forget model.yaml --key 'host=web-*'
    """
    with edited_model(path, wait) as model:
        gone = forget(model, KeyChoice.parse(key, group_by := model.config.input.group_by))
    names = printable(listing(key_name(group_by, each) for each in gone))
    print(f"forgot {len(gone):,} key{'s' * (len(gone) > 1)}: {names}")


@state.command()
def export(
    path: State,
    format: Annotated[str, option("onad (default) or magnifier.")] = "onad",
) -> None:
    """Print a model as plain YAML, to read, edit or move.

    Example: onad state export model.yaml > readable.yaml
    """
    writers: dict[str, Callable[[Model], Iterable[bytes]]] = {
        "onad": document.exported,
        "magnifier": lambda model: [to_magnifier(model)],
    }
    if format not in writers:
        raise UsageError(f"unknown --format '{format}' {suggest(format, writers)}")
    sink = Sink(1, "stdout")
    for piece in writers[format](read_model(path, allow_export=True)):
        sink.write(piece)


@state.command("import")
def import_model(
    file: Annotated[str, typer.Argument(help="An export or a Magnifier model; - is stdin.")],
    state: Annotated[str, option("Where the model goes.", None, "--state", metavar="FILE")],
    features: Annotated[
        list[str] | None, option("Names for a Magnifier model's columns.", metavar="A,B")
    ] = None,
    force: options.Force = False,
    wait: options.Wait = 0.0,
) -> None:
    """Check an exported model, and make a state file of it.

    Example: onad state import readable.yaml --state model.yaml
    """
    found = Skeleton.read(sys.stdin.buffer) if file == "-" else read_skeleton(file)
    text, source = found.text, "stdin" if file == "-" else file
    if document.is_ours(text):
        if features:
            raise UsageError("--features is for Magnifier models; an export has its own names")
        model = document.load(found, source, allow_export=True)
    elif b"mu_vector" in text:
        names = InputFlags(features=features).request(None).flags.get("features", [])
        model = from_magnifier(text, source, names)
    else:
        raise OnadError(f"{source} is neither an onad export nor a Magnifier model")
    with Store(state, wait) as store:
        if not force:
            store.refuse_to_replace()
        store.save(model)


@state.command()
def diff(before: State, after: State, as_json: options.AsJson = False) -> None:
    """Print what moved between two states, largest first, in units of the earlier spread.

    Example: onad state diff monday.yaml friday.yaml
    """
    content = differences(*(read_model(path, allow_export=True) for path in (before, after)))
    if as_json:
        print_json(content)
        return
    facts: list[tuple[str, Any]] = [
        (name, f"{figure(pair['before'])} -> {figure(pair['after'])}")
        for name, pair in (content["settings"] | {"records": content["records"]}).items()
    ]
    facts += [
        (n.replace("_", " "), content[n]) for n in ("keys_added", "keys_removed") if content[n]
    ]
    screen, changes = console(), content["changes"]
    screen.print(table(None, facts), "", sep="\n")
    if not changes:
        screen.print("no learned value moved")
        return
    columns = [name for name in changes[0] if name != "key" or changes[0]["key"]]
    screen.print(
        table(columns, ([row[name] for name in columns] for row in changes[:_CHANGES_SHOWN]))
    )
    if len(changes) > _CHANGES_SHOWN:
        screen.print(f"{len(changes) - _CHANGES_SHOWN:,} smaller changes: see --json")
