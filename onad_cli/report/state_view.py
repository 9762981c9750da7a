"""What `onad state show` prints."""

from typing import Any

from onad_cli.core.errors import listing, printable
from onad_cli.formats.events import key_text, tally_text
from onad_cli.formats.writer import why_shown
from onad_cli.report.tables import console, figure, table

_MOST_LISTED, _MOST_TEMPLATES = 30, 100


def _incident_text(incident: dict[str, Any]) -> str:
    since = f" since {incident['start']}" if incident["start"] else ""
    figures = f"{incident['severity']}{since}, with {tally_text(incident['anomalies'])}"
    return f"{incident['incident']}, {figures}: {why_shown(incident['why'])}"


def _print_list(screen: Any, title: str, rows: list[tuple[dict[str, str], str]]) -> None:
    if rows:
        screen.print(f"\n{title}", style="bold")
        shown = [[*filter(None, [key_text(key)]), text] for key, text in rows[:_MOST_LISTED]]
        screen.print(table(None, shown))
    if len(rows) > _MOST_LISTED:
        screen.print(f"{len(rows) - _MOST_LISTED:,} more: see --key and --json")


def _print_key(screen: Any, model: dict[str, Any], is_chosen: bool) -> None:
    whose = f" for {figure(model['key'])}" if model["key"] else ""
    if is_chosen and not model["warming_up"]:
        _print_list(
            screen, f"normal{whose}", [({}, f"{n}: {w}") for n, w in model["in_words"].items()]
        )
    for stage, features in model["stages"].items():
        title = f"{printable(stage)}{whose}{' (in warm-up)' * model['warming_up']}"
        screen.print(f"\n{title}", style="bold")
        columns = list(dict.fromkeys(name for row in features.values() for name in row))
        rows = [(name, *map(row.get, columns)) for name, row in features.items()]
        screen.print(table(("", *columns), rows))


def _print_templates(screen: Any, templates: list[dict[str, Any]]) -> None:
    if templates:
        screen.print("\ntemplates", style="bold")
        columns = ("id", "count", "first_seen", "last_seen", "template")
        rows = ([each[name] for name in columns] for each in templates[:_MOST_TEMPLATES])
        screen.print(table([name.replace("_", " ") for name in columns], rows))
    if len(templates) > _MOST_TEMPLATES:
        screen.print(f"{len(templates) - _MOST_TEMPLATES:,} rarer ones: see --json")


def print_overview(
    content: dict[str, Any], names: list[str], is_resolved: bool, is_chosen: bool
) -> None:
    """`names` are those of all keys. Keys that are `is_chosen` get words beside their figures."""
    screen, facts = console(), content | content["counters"]
    facts["features"] = listing(facts["features"], 100) if is_resolved else "not yet resolved"
    facts["keys"] = f"{len(names):,}: {listing(names)}" if facts["group_by"] else None
    listed = ("models", "counters", "open_incidents", "accepted", "templates")
    rows = [(n.replace("_", " "), value) for n, value in facts.items() if value and n not in listed]
    screen.print(table(None, rows))
    for model in content["models"]:
        _print_key(screen, model, is_chosen)
    if not is_chosen and (more := len(names) - len(content["models"])):
        screen.print(f"\n{more:,} more keys: see --key and --json")
    _print_templates(screen, content["templates"])
    incidents = [(each["key"], _incident_text(each)) for each in content["open_incidents"]]
    _print_list(screen, "open incidents", incidents)
    if is_chosen and not incidents:
        screen.print("\nno open incident")
    _print_list(
        screen, "accepted", [(each["key"], each["meaning"]) for each in content["accepted"]]
    )
