"""Queue-based resampling for rare labels (Malialis, Panayiotou and Polycarpou 2018).

The last N records of each label are kept, and the two queues weigh the same.
"""

from typing import Annotated

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Ints
from onad_cli.numerics.jit import helper

Balance = Annotated[
    Annotated[int, doc("", ge=1, le=100_000)] | None,
    doc("Learn evenly from the last so many records labelled 0 and the last so many others."),
]


@helper
def enqueue(queued: Ints, label: float, length: int) -> tuple[int, int]:
    """The queue of a record with this label, and its place there. `queued` counts both."""
    queue = int(label != 0)
    queued[queue] += 1
    return queue, int((queued[queue] - 1) % length)
