"""A key has a part for each entry of `group_by`. That of a glob holds all the fields it matches."""

import contextlib
from collections.abc import Sequence

import msgspec

from onad_cli.core.errors import suggest
from onad_cli.core.names import find_field, is_glob, matching

Key = tuple[str, ...]
FIELD_PART = "onad_field"
"""The last part of the key of a late field's series."""


def key_fields(group_by: Sequence[str], key: Sequence[str]) -> dict[str, str]:
    """A glob's part is the members of a JSON object, each after a comma."""
    fields: dict[str, str] = {}
    for name, part in zip(group_by, key, strict=False):
        own = {name: part}
        if is_glob(name):
            with contextlib.suppress(msgspec.DecodeError):
                own = msgspec.json.decode(f"{{{part[1:]}}}", type=dict[str, str])
        fields |= own
    return fields


def key_field(name: str, group_by: Sequence[str]) -> str | None:
    """This field as the key calls it, if it is part of the key."""
    is_matched = any(is_glob(entry) and matching(entry, [name]) for entry in group_by)
    return name if is_matched else find_field(name, group_by)


def key_name(group_by: Sequence[str], key: Sequence[str]) -> str:
    """Its values, for a person."""
    return ",".join(key_fields(group_by, key).values())


def no_such_key(group_by: Sequence[str], asked: Sequence[str], keys: Sequence[Key]) -> str:
    name, names = key_name(group_by, asked), dict.fromkeys(key_name(group_by, k) for k in keys)
    return f"the state has no key '{name}' {suggest(name, names, 'keys')}"
