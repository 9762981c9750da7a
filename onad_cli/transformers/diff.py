from onad_cli.stages.ring import declare_ring, inherit_ring
from onad_cli.stages.transformer import AdderOptions, Transformer
from onad_cli.transformers.lag import Lag, Steps


class Diff(Transformer):
    """Add the change since an earlier record of the key, as `NAME.diff`."""

    class Options(AdderOptions, frozen=True, kw_only=True):
        lag: Steps = 1

    kernel = Lag.kernel
    separable, inherit = True, inherit_ring

    def prepare(self) -> None:
        self.produce(self.derived([".diff"]), self.options.keep)
        declare_ring(self, self.width, (self.options.lag,), subtracts=True)
