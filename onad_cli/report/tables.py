"""Figures for people, drawn by rich. Users' text goes in as text, never as markup."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from onad_cli.core.errors import printable


def figure(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        is_whole = math.isfinite(value) and value == int(value) and abs(value) < 1e15
        if is_whole or 1e4 <= abs(value) < 1e15:
            return f"{value:,.0f}"
        return f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(figure, value[:12])) + ", ..." * (len(value) > 12)
    if isinstance(value, dict):
        return figure([f"{name}: {figure(each)}" for name, each in value.items()])
    return printable(str(value))


def console(stderr: bool = False) -> Any:
    from rich.console import Console

    # Into a file or a pipe, nothing is cut to fit a screen.
    width = None if os.isatty(2 if stderr else 1) else 10_000
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> Any:
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    result = Table(box=None, show_header=header is not None, pad_edge=False, header_style="bold")
    for at, name in enumerate(header or [""] * len(rows[0])):
        is_numeric = header and all(isinstance(row[at], int | float | None) for row in rows)
        result.add_column(
            Text(printable(name)), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows:
        result.add_row(*(Text(figure(cell)) for cell in row))
    return result


def print_json(content: Any) -> None:
    print(orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode())
