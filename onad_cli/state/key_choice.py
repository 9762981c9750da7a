"""Choosing keys by FIELD=VALUE, and forgetting them."""

from collections.abc import Mapping, Sequence

import numpy as np

from onad_cli.alerting.relevance import Acceptance
from onad_cli.core.errors import UsageError, suggest
from onad_cli.core.keys import Key, key_field, key_fields, no_such_key
from onad_cli.core.names import fits
from onad_cli.fields.roles import key_parts
from onad_cli.formats.columnar import object_records
from onad_cli.state.model import Model


class KeyChoice:
    """A key must match some pattern of each field that is named."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], group_by: Sequence[str]) -> None:
        if not group_by:
            raise UsageError("the model has no keys: it was made without --group-by")
        self._group_by = group_by
        self._patterns: dict[str, list[str]] = {}
        for name, values in patterns.items():
            if (field := key_field(name, group_by)) is None:
                hint = suggest(name, group_by, "key fields")
                raise UsageError(f"the key has no field '{name}' {hint}")
            self._patterns.setdefault(field, []).extend(values)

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
        fields = key_fields(self._group_by, key)
        patterns = self._patterns.items()
        return all(
            any(fits(p, fields[name]) if name in fields else not p for p in own)
            for name, own in patterns
        )

    def none_among(self, keys: Sequence[Key]) -> UsageError:
        asked = ",".join(value for own in self._patterns.values() for value in own)
        return UsageError(no_such_key(self._group_by, [asked], keys))


def keys_in(model: Model) -> list[Key]:
    """Until the fields are chosen, there is one for each record."""
    if model.pipeline:
        return model.keys()
    parts = key_parts(object_records(model.first_records, "state"), model.config.input.group_by)
    return list(zip(*(part.strings() for part in parts), strict=True))


def forget(model: Model, choice: KeyChoice) -> list[Key]:
    """Drop all that is known of these keys, and return them. Their open incidents end."""
    old, keys = model.pipeline, keys_in(model)
    goes = np.array([key in choice for key in keys], np.bool_)
    if not goes.any():
        raise choice.none_among(keys)
    if old:
        for pipeline in model.pipelines:
            stays = np.array([key not in choice for key in pipeline.keys.all()], np.bool_)
            model.end_incidents(pipeline, np.flatnonzero(~stays))
            pipeline.keys.keep_only(np.flatnonzero(stays))
    else:
        model.first_records = [r for r, go in zip(model.first_records, goes, strict=True) if not go]
    if model.buckets:
        model.buckets.forget(lambda key: key in choice)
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
