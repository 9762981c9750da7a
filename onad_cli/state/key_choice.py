"""Choosing keys by FIELD=VALUE, and forgetting them."""

from collections.abc import Mapping, Sequence

import numpy as np

from onad_cli.alerting.relevance import Acceptance
from onad_cli.core.errors import UsageError, suggest
from onad_cli.core.names import find_field, fits
from onad_cli.core.text import Text, number_text
from onad_cli.engine.pipeline import Pipeline
from onad_cli.formats.records import Flat
from onad_cli.state.model import Model

Key = tuple[str, ...]


class KeyChoice:
    """A key must match some pattern of each field that is named."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], group_by: Sequence[str]) -> None:
        if not group_by:
            raise UsageError("the model has no keys: it was made without --group-by")
        self._patterns: dict[int, list[str]] = {}
        for name, values in patterns.items():
            if (field := find_field(name, group_by)) is None:
                hint = suggest(name, group_by, "key fields")
                raise UsageError(f"the key has no field '{name}' {hint}")
            self._patterns.setdefault(list(group_by).index(field), []).extend(values)

    @classmethod
    def parse(cls, terms: Sequence[str], group_by: Sequence[str]) -> "KeyChoice":
        patterns: dict[str, list[str]] = {}
        for term in terms:
            name, has_value, value = term.partition("=")
            if group_by and not has_value:
                raise UsageError(f"--key takes FIELD=VALUE, such as {group_by[0]}={term}")
            patterns.setdefault(name, []).append(value)
        return cls(patterns, group_by)

    def __contains__(self, key: Sequence[str]) -> bool:
        return all(any(fits(p, key[at]) for p in own) for at, own in self._patterns.items())

    def none_among(self, keys: Sequence[Sequence[str]]) -> UsageError:
        asked = ",".join(value for own in self._patterns.values() for value in own)
        names = dict.fromkeys(",".join(key) for key in keys)
        return UsageError(f"the state has no key '{asked}' {suggest(asked, names, 'keys')}")


def _key_of(record: Flat, group_by: Sequence[str]) -> Key:
    cells = (record.get(find_field(name, list(record)) or name, "") for name in group_by)
    texts = (Text.of([c]) if isinstance(c, str) else number_text(np.array([c])) for c in cells)
    return tuple(text[0] for text in texts)


def forget(model: Model, choice: KeyChoice) -> list[Key]:
    """Drop all that is known of these keys, and return them. Their open incidents end."""
    old, group_by = model.pipeline, model.config.input.group_by
    keys = [_key_of(record, group_by) for record in model.first_records]
    keys = list(map(tuple, old.keys.names.tolist())) if old else keys
    goes = np.array([key in choice for key in keys], np.bool_)
    if not goes.any():
        raise choice.none_among(keys)
    if old:
        model.unsent += old.end_incidents(np.flatnonzero(goes), model.last_time)
        model.pipeline = Pipeline.joined(model.config, [(old, np.flatnonzero(~goes))])
    else:
        model.first_records = [r for r, go in zip(model.first_records, goes, strict=True) if not go]
    model.accepted = [each for each in model.accepted if each.key not in choice]
    model.configure()
    return list(dict.fromkeys(keys[at] for at in np.flatnonzero(goes)))


def withdraw(model: Model, choice: KeyChoice) -> list[Acceptance]:
    """Take back, and return, all that was accepted for these keys."""
    if not (gone := [each for each in model.accepted if each.key in choice]):
        raise UsageError("nothing is accepted for these keys: `onad state show` lists what is")
    model.accepted = [each for each in model.accepted if each.key not in choice]
    model.configure()
    return gone
