from collections.abc import Sequence
from typing import Any

from onad_cli.config.registry import DetectorChoice
from onad_cli.core.batch import Column, numeric
from onad_cli.stages.detector import Detector
from onad_cli.stages.stage import Context, StageOptions


class Auto(Detector):
    """The default: other detectors, chosen by the kinds of column. `onad init` prints the choice.

    Numbers get `forecast`. Several numbers with no time field, and no order in their first records,
    are a table, and `crowd` ranks them. Categories and text get `rarity`.
    """

    Options = StageOptions
    takes = ("number", "category", "text", "tokens")

    @classmethod
    def resolve(cls, choice: Any, columns: Sequence[Column], context: Context) -> Any:
        taken = cls(choice.options, columns, context).taken
        width = len(numeric(taken))
        is_table = width > 1 and not (context.time or context.is_ordered)
        members = (
            ["crowd"] * is_table + ["forecast"] * (width > 0) + ["rarity"] * (width < len(taken))
        )
        options: dict[str, Any] = {"columns": list(choice.options.columns)}
        if len(members) == 1:
            return DetectorChoice.parse({members[0]: options})
        combine = "max" if "rarity" in members else "first"
        return DetectorChoice.parse(
            {"ensemble": options | {"members": members, "combine": combine}}
        )

    def setup(self) -> None:
        """It only chooses columns, and never runs."""
