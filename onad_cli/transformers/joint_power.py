from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from onad_cli.config.values import Names, doc
from onad_cli.core.batch import Batch, Column
from onad_cli.numerics.moments import LARGEST
from onad_cli.stages.detector import row_sums
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import AdderOptions, NewColumns, Transformer


class JointPower(Transformer):
    """Add each joint's torque times its velocity, `TORQUE.power`, and their sum, `total_power`.

    The two lists of columns are paired in order.
    """

    class Options(AdderOptions, frozen=True, kw_only=True):
        torque: Annotated[Names, doc("Names or globs of the torques.")] = Names(["*torque*"])
        velocity: Annotated[Names, doc("Those of the velocities.")] = Names(["*velocity*"])

    @classmethod
    def patterns(cls, options: Any) -> Sequence[str]:
        return (*options.torque, *options.velocity)

    def choose(self) -> list[Column]:
        torques, velocities = self.select(self.options.torque), self.select(self.options.velocity)
        if len(torques) != len(velocities) or set(torques) & set(velocities):
            found = f"{len(torques)} torque and {len(velocities)} velocity columns"
            raise self.error(f"found {found}; each joint needs one of each, and its own")
        return torques + velocities

    def prepare(self) -> None:
        joints = self.width // 2
        pairs = zip(self.taken[:joints], self.taken[joints:], strict=True)
        powers = [
            Column(f"{t.name}.power", "number", tuple(dict.fromkeys(t.sources + v.sources)))
            for t, v in pairs
        ]
        self.produce([*powers, *self.mixed(["total_power"])], self.options.keep)

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        torque, velocity = np.hsplit(rows.values, 2)
        with np.errstate(over="ignore"):
            power = (torque * velocity).clip(-LARGEST, LARGEST)
        return NewColumns(np.column_stack([power, row_sums(power)]))
