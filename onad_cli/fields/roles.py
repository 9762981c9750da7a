"""Which fields are the time, the key and the label, and reading them. Every command asks here."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.config.values import Names
from onad_cli.core.errors import UsageError, suggest
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import find_field, is_glob, matching
from onad_cli.core.templates import KEY_NAMES, TEMPLATE_ID
from onad_cli.core.text import Text, key_hashes
from onad_cli.fields import field_names
from onad_cli.fields.census import Census, Tally
from onad_cli.fields.spelling import composed, in_any_case
from onad_cli.fields.values import JOINER, Problem, read_labels, read_times, time_problems
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Floats, Ints

# Reading so many one by one costs about as much as reading a whole block.
_FEW_ROWS = 4
_CLOCK, _DATE = re.compile(r"\d\d?:\d\d.*"), re.compile(r"[^:]+")
_DAY = r"(19[789]|20\d)\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])"
_DIGIT_FORMS = {_DAY: "%Y%m%d", _DAY + r"([01]\d|2[0-3])[0-5]\d": "%Y%m%d%H%M"}


def missing_field(name: str, role: str, fields: list[str]) -> UsageError:
    return UsageError(
        f"{role} '{name}' is not in the input {suggest(name, fields, 'fields found')}"
    )


def require_label(label: str | None, census: Census) -> None:
    if label and not find_field(label, list(census.fields)):
        raise missing_field(label, "label", list(census.fields))


def with_roles(settings: Input, census: Census) -> Input:
    fields, format = list(census.fields), census.format
    settings = census.notation.added_to(settings)
    if format.key:
        own = {"group_by": Names(format.key), "features": Names(format.features)}
        defaults = {"time": "time", "metric_type": format.metric_type, **own}
        settings = replace(settings, **{n: getattr(settings, n) or v for n, v in defaults.items()})
    if not settings.group_by:
        settings = replace(settings, group_by=Names(n for n in format.likely_keys if n in fields))

    def found(name: str, role: str) -> str:
        if (actual := find_field(name, fields)) is None:
            raise missing_field(name, role, fields)
        return actual

    def key_entry(name: str) -> str:
        """A subtree becomes a glob, so that fields which come later join the key."""
        if name in KEY_NAMES and census.message and find_field(name, fields) is None:
            return TEMPLATE_ID
        if find_field(name, fields) is None and matching(name, fields):
            return name if is_glob(name) else f"{name}.*"
        return name if name in census.format.key else found(name, "group_by field")

    if settings.time:
        parts = (
            [settings.time] if find_field(settings.time, fields) else settings.time.split(JOINER, 1)
        )
        time: str | None = JOINER.join(found(part, "time field") for part in parts)
        tally = census.fields[found(parts[0], "time field")]
        if (problem := tally.time_problem) and (
            problem.is_ambiguous or not tally.times + tally.numbers
        ):
            raise UsageError(str(problem))
    else:
        time = likely_time(census)
    settings = with_time_form(replace(settings, time=time), census)
    # Labels are often absent from the records that a model is later run on.
    label = settings.label and (find_field(settings.label, fields) or settings.label)
    group_by = Names(map(key_entry, settings.group_by))
    message = settings.message and found(settings.message, "message field")
    return replace(settings, time=time, label=label, message=message, group_by=group_by)


def likely_time(census: Census) -> str | None:
    def likelihood(name: str) -> int:
        content, tally = census.fields[name].content, census.fields[name]
        # A log's time is only ever a guess, so one in an odd form stops no run.
        if name in census.format.unwatched and census.fields[name].time_problem:
            return 0
        is_possible = content == "time" or (content == "number" and tally.may_be_times)
        has_date = content == "time" and not _all_match(_CLOCK, tally)
        return 2 * has_date + (content == "time") + 2 * (field_names.is_time(name) and is_possible)

    best = max(census.fields, key=likelihood, default=None)
    if not (best and likelihood(best)):
        return None
    after = list(census.fields)[list(census.fields).index(best) :][1:2]
    clocks = (
        n
        for n, t in census.fields.items()
        if (n in after or field_names.is_time(n)) and t.content == "time" and _all_match(_CLOCK, t)
    )
    clock = next(clocks, None) if _all_match(_DATE, census.fields[best]) else None
    return f"{best}{JOINER}{clock}" if clock else best


def _all_match(form: re.Pattern[str], tally: Tally) -> bool:
    return bool(tally.sample) and all(map(form.fullmatch, tally.sample[:WARM_UP]))


def with_time_form(settings: Input, census: Census) -> Input:
    """With the order of its dates, or a pattern for dates that are written as one number."""
    name = settings.time or ""
    tally = census.fields.get(name) or census.fields.get(name.partition(JOINER)[0]) or Tally()
    numerals = [f"{number:.0f}" for number in tally.first_numbers]
    forms = (
        f
        for form, f in _DIGIT_FORMS.items()
        if numerals and all(re.fullmatch(form, n) for n in numerals)
    )
    time_format = settings.time_format or next(forms, None)
    return replace(
        settings, date_order=settings.date_order or tally.date_order, time_format=time_format
    )


def likely_key(census: Census) -> str | None:
    """Only ever a suggestion: a model has keys if it is asked to."""
    keys = (n for n, tally in census.fields.items() if field_names.is_key(n) and tally.all_whole)
    return next(keys, None)


def long_format_key(census: Census) -> list[str]:
    """If each record seems to be one sample of some named series: the fields that name it."""
    texts = [n for n, tally in census.fields.items() if tally.content in ("category", "text")]
    names = [n for n in texts if field_names.is_series_name(n)]
    if not (names and any(map(field_names.is_sample, census.fields))):
        return []
    others = (n for n in census.fields if "." in n or census.fields[n].content == "category")
    trees = (n.partition(".")[0] for n in others if not field_names.is_sample(n.partition(".")[0]))
    return list(dict.fromkeys([*names, *trees]))


def likely_label(census: Census) -> str | None:
    return next(filter(field_names.is_label, census.fields), None)


def times_of(records: Records, settings: Input) -> tuple[Floats, list[Problem]]:
    """NaN where there is none."""
    if not settings.time:
        return np.full(len(records), np.nan), []
    records = in_any_case(records, [settings.time])
    times, status = read_times(records, settings.time, settings)
    return times, time_problems(records, settings.time, status)


def times_at(records: Records, settings: Input, rows: Ints) -> Floats:
    if len(rows) > _FEW_ROWS or not settings.time:
        return times_of(records, settings)[0][rows]
    return np.concatenate([times_of(records.row(row), settings)[0] for row in rows.tolist()])


def labels_of(records: Records, settings: Input) -> tuple[Floats, list[Problem]]:
    name = settings.label or ""
    return read_labels(in_any_case(records, [name]), name, settings.positive)


def key_parts(records: Records, group_by: Sequence[str], below: str = "") -> tuple[Text, ...]:
    records = in_any_case(records, [below + name for name in group_by])
    return tuple(composed(records.key_part(name, below)) for name in group_by)


def keys_of(records: Records, group_by: Sequence[str]) -> Ints:
    return (
        key_hashes(key_parts(records, group_by)) if group_by else np.zeros(len(records), np.int64)
    )
