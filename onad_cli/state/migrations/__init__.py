"""Bringing a state's document forward, one format at a time, before anything is validated.

A migration is a pure function of plain data, in which each scalar is still text. It imports no
stage and no setting, since those change and what an old format meant does not.
"""

from typing import Any

from onad_cli.state.migrations.from_format_1 import from_format_1

FORMAT = 2
_MIGRATIONS = {1: from_format_1}


def migrated(document: Any) -> Any:
    """Raises ValueError if it is of no known format, or not as that format has it."""
    written = document.get("onad_state") if isinstance(document, dict) else None
    if written not in [str(number) for number in (*_MIGRATIONS, FORMAT)]:
        raise ValueError(f"there is no state format {written}")
    for number in range(int(str(written)), FORMAT):
        try:
            document = _MIGRATIONS[number](document) | {"onad_state": str(number + 1)}
        except (KeyError, TypeError, AttributeError, StopIteration) as error:
            raise ValueError(f"it is not as format {number} has it ({error!r})") from None
    return document
