"""Options that both transformers and detectors have."""

from typing import Annotated

from onad_cli.config.values import Zone, doc

TimeZone = Annotated[Zone | None, doc("Such as Europe/Berlin. Default: the input's, or UTC.")]
Capacity = Annotated[
    int, doc("How many values to count for each field; the rarest give way.", ge=1, le=1 << 22)
]
Seed = Annotated[int, doc("Fixes the random choices.", ge=0, le=1_000_000)]
