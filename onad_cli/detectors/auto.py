from collections.abc import Sequence
from typing import Any

from onad_cli.config.registry import DetectorChoice
from onad_cli.core.batch import Column, numeric
from onad_cli.stages.detector import Detector
from onad_cli.stages.stage import Context, StageOptions

_MOST_SERIES = 16
_MOST_FOR_COVARIANCE = 32


class Auto(Detector):
    """The default: other detectors, chosen by the kinds of column. `onad init` prints the choice.

    One number gets `gaussian` and `novelty`. Several get `crowd`; with a time field they are
    series, and also get `mahalanobis` or `pca_residual`, and up to 16 of them `novelty`.
    Categories and text get `rarity`.
    """

    Options = StageOptions
    takes = ("number", "category", "text", "tokens")

    @classmethod
    def resolve(cls, choice: Any, columns: Sequence[Column], context: Context) -> Any:
        taken = cls(choice.options, columns, context).taken
        width = len(numeric(taken))
        members: list[Any] = ["gaussian", "novelty"] if width == 1 else ["crowd"] * (width > 1)
        if width > 1 and context.time:
            # Among several members, crowd need not be at its most precise.
            members = [{"crowd": {"n_groups": 32}}]
            members += ["mahalanobis" if width <= _MOST_FOR_COVARIANCE else "pca_residual"]
            members += ["novelty"] * (width <= _MOST_SERIES)
        members += ["rarity"] * (width < len(taken))
        name, options = ("ensemble", {"members": members}) if members[1:] else (members[0], {})
        return DetectorChoice.parse({name: options | {"columns": list(choice.options.columns)}})

    def setup(self) -> None:
        """It only chooses columns, and never runs."""
