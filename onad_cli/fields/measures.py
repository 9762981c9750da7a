"""Resolving a config with buckets: first the input's fields, then those of the buckets."""

from collections.abc import Iterator

from msgspec.structs import replace

from onad_cli.config.measures import COUNT, GRAVE_LEVELS, Measure, is_measure
from onad_cli.config.settings import Buckets, Config, Input
from onad_cli.config.values import Names
from onad_cli.core.errors import UsageError, nearest
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import find_field, matching
from onad_cli.fields import field_names
from onad_cli.fields.census import Census, Tally
from onad_cli.fields.resolve import holds_codes, is_feature, resolve
from onad_cli.fields.roles import missing_field, with_roles
from onad_cli.fields.values import JOINER

_HTTP_STATUSES = range(100, 600)


def require_interval(buckets: Buckets) -> None:
    if not buckets.every and (buckets.measure or buckets.lateness or buckets.peers):
        raise UsageError("--measure, --lateness and --peers need an interval, as in --every 1m")


def resolve_buckets(config: Config, census: Census, scores: bool) -> Config:
    """Its features are fields of the buckets. Its time, key and label are those of the input."""
    settings, buckets = with_roles(config.input, census), config.buckets
    if not settings.time:
        raise UsageError("--every needs each record's time: name the field with --time")
    if clash := {"time", COUNT}.intersection(settings.group_by):
        raise UsageError(f"a bucket has a field '{clash.pop()}', so that cannot be its key")
    if buckets.peers and not settings.group_by:
        raise UsageError("--peers compares keys: name them with --group-by")
    if buckets.peers and (config.transformers or config.detector.name != "auto"):
        raise UsageError("--peers takes the place of the transformers and the detector")
    names_measures = any(name == COUNT or is_measure(name) for name in config.input.features)
    asked = buckets.measure or _chosen(settings, census, buckets.peers, names_measures)
    buckets = replace(buckets, measure=tuple(dict.fromkeys([Measure(COUNT), *asked])))
    for measure in buckets.measure[1:]:
        _check(measure, census)
    if buckets.peers and buckets.templates:
        raise UsageError("--peers does not compare the counts of templates")
    features = config.input.features if names_measures else Names()
    own = replace(
        settings,
        features=features,
        categories=Names(),
        text=Names(),
        message=None,
        metric_type=None,
    )
    resolved = resolve(replace(config, input=own), _census_of(own, buckets, census), scores)
    message = buckets.templates.field if buckets.templates else settings.message
    detector = config.detector if buckets.peers else resolved.detector
    return replace(
        resolved, input=replace(resolved.input, message=message), buckets=buckets, detector=detector
    )


def _check(measure: Measure, census: Census) -> None:
    """In JSON, a field that is no typo may still turn up later."""
    fields = list(census.fields)
    if not (name := find_field(measure.field, fields)):
        if census.has_fixed_fields or nearest(measure.field, fields):
            raise missing_field(measure.field, "measured field", fields)
    elif measure.reads_numbers and census.fields[name].content not in ("number", "nothing"):
        way = f"try distinct:{name}, or count:{name}=VALUE"
        raise UsageError(f"{measure} needs numbers, and '{name}' holds text: {way}")


def _chosen(
    settings: Input, census: Census, peers: bool, names_measures: bool
) -> Iterator[Measure]:
    fields = list(census.fields)
    patterns = (
        *settings.group_by,
        *settings.ignore,
        *filter(None, (settings.time, settings.label)),
    )
    left_out = {name for pattern in patterns for name in matching(pattern, fields)}
    named = [n for p in settings.features for n in matching(p, fields) or [p] if not names_measures]
    codes = {name for pattern in settings.categories for name in matching(pattern, fields)}
    for name in named or fields:
        tally = census.fields.get(name) or Tally(numbers=1, all_whole=False)
        if name in left_out or not (named or is_feature(name, tally, census)):
            continue
        if field_names.is_level(name):
            yield Measure(f"share:{name}={GRAVE_LEVELS}")
        elif tally.numbers and tally.booleans == tally.numbers:
            yield Measure(f"share:{name}=true")
        elif name in codes or holds_codes(name, census):
            if tally.first_numbers and all(code in _HTTP_STATUSES for code in tally.first_numbers):
                yield Measure(f"share:{name}=5*")
        elif tally.content == "number":
            yield from (Measure(f"mean:{name}"), Measure(f"p95:{name}"))
        elif name == census.message and tally.content != "nothing" and not peers:
            yield Measure(f"templates:{name}")


def _census_of(settings: Input, buckets: Buckets, census: Census) -> Census:
    """What is known of the buckets before there are any."""
    times = (
        [settings.time] if settings.time in census.fields else (settings.time or "").split(JOINER)
    )
    own, roles = Census(settings), (*times, settings.label, *settings.group_by)
    own.records = WARM_UP
    for pattern in filter(None, roles):
        own.fields |= {
            name: Tally() for name in matching(pattern, list(census.fields)) or [pattern]
        }
    for measure in buckets.measure:
        own.fields[measure.column] = Tally(numbers=WARM_UP, all_whole=False, counts_up=False)
    return own
