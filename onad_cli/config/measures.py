"""What a bucket says of its records."""

import re
from typing import Any, Self

from onad_cli.config.values import Value
from onad_cli.core.errors import suggest

COUNT, NEW_TEMPLATES = "count", "new_templates"
GRAVE_LEVELS = "error+"
"""In place of a glob: the level error, or a worse one."""
_OF_A_FIELD = ("sum", "mean", "min", "max", "distinct", "templates")
_OF_A_VALUE = (COUNT, "share")
_FORMS = (
    COUNT,
    *(f"{f}:FIELD" for f in (*_OF_A_FIELD, "p95")),
    *(f"{f}:FIELD=GLOB" for f in _OF_A_VALUE),
)
_PERCENTILE = re.compile(r"p(\d\d?(\.\d+)?|100)")


class Measure(str, Value):
    """It is known by the text that it was asked for with, such as `p95:latency`."""

    @classmethod
    def parse(cls, raw: Any) -> Self:
        measure = cls(raw)
        function = measure.function
        is_of_field = function in _OF_A_FIELD or _PERCENTILE.fullmatch(function)
        if measure != COUNT and not (measure.field and (is_of_field or measure.glob is not None)):
            raise ValueError(f"unknown measure '{raw}' {suggest(measure, _FORMS, 'forms')}")
        return measure

    def plain(self) -> str:
        return str(self)

    @classmethod
    def schema(cls) -> dict[str, Any]:
        return {"title": "measure", "type": "string"}

    @property
    def function(self) -> str:
        return self.partition(":")[0]

    @property
    def field(self) -> str:
        rest = self.partition(":")[2]
        return rest if self.glob is None else rest.partition("=")[0]

    @property
    def glob(self) -> str | None:
        _, has_value, glob = self.partition("=")
        return glob if has_value and self.function in _OF_A_VALUE else None

    @property
    def quantile(self) -> float | None:
        found = _PERCENTILE.fullmatch(self.function)
        return float(found[1]) / 100 if found else None

    @property
    def reads_numbers(self) -> bool:
        return self.function in ("sum", "mean", "min", "max") or self.quantile is not None

    @property
    def counts(self) -> bool:
        return self.function in (COUNT, "distinct", "templates")

    @property
    def grows_with_count(self) -> bool:
        return self.counts or self.function == "sum"

    @property
    def column(self) -> str:
        """Its field in a bucket. Each template has another, which comes late."""
        return f"{NEW_TEMPLATES}:{self.field}" if self.function == "templates" else str(self)


def is_measure(name: str) -> bool:
    function, has_field, _ = name.partition(":")
    is_known = function in (*_OF_A_FIELD, *_OF_A_VALUE, NEW_TEMPLATES)
    return bool(has_field and (is_known or _PERCENTILE.fullmatch(function)))
