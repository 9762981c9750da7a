from typing import Annotated, Any, Self

from onad_cli.config.values import Value, doc, validate
from onad_cli.stages.ring import declare_ring, inherit_ring, look_back
from onad_cli.stages.transformer import AdderOptions, Transformer

Steps = Annotated[int, doc("How many records back.", ge=1, le=1_000_000)]


class Lags(tuple[int, ...], Value):
    @classmethod
    def parse(cls, raw: Any) -> Self:
        steps = validate(raw if isinstance(raw, list) and raw else [raw], list[Steps])
        return cls(dict.fromkeys(steps))

    def plain(self) -> list[int]:
        return list(self)

    @classmethod
    def schema(cls) -> dict[str, Any]:
        return {"title": "integers", "type": ["integer", "array"], "items": {"type": "integer"}}


class Lag(Transformer):
    """Add the key's earlier values as `NAME.lag1`, `NAME.lag2`..."""

    class Options(AdderOptions, frozen=True, kw_only=True):
        lags: Annotated[Lags, doc("How many records back: one number, or a list.")] = Lags([1])

    kernel = look_back
    separable, inherit = True, inherit_ring

    def prepare(self) -> None:
        self.produce(self.derived(f".lag{lag}" for lag in self.options.lags), self.options.keep)
        declare_ring(self, self.width, self.options.lags, subtracts=False)
