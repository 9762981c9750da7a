from collections.abc import Sequence
from typing import Any

from onad_cli.config.registry import DetectorChoice
from onad_cli.core.batch import Column, numeric
from onad_cli.core.limits import TEMPLATES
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
        # One log may have as many kinds as there are templates. Many keys could not afford that.
        is_log = any(column.name == context.message for column in taken) and not context.has_keys
        own = {
            name: {"capacity": TEMPLATES} if is_log and name == "rarity" else {} for name in members
        }
        if len(members) == 1:
            return DetectorChoice.parse({members[0]: options | own[members[0]]})
        combine = "max" if "rarity" in members else "first"
        return DetectorChoice.parse(
            {
                "ensemble": options
                | {"members": [{name: own[name]} for name in members], "combine": combine}
            }
        )

    def setup(self) -> None:
        """It only chooses columns, and never runs."""
