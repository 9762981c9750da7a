"""Online anomaly detection for streams of records. `Scorer` is the Python interface."""

from typing import TYPE_CHECKING, Any

from onad_cli.core.errors import OnadError

if TYPE_CHECKING:
    from onad_cli.api import Scorer, Scores

__version__ = "0.1.0"
__all__ = ["OnadError", "Scorer", "Scores"]


def __getattr__(name: str) -> Any:
    """The command imports this package too, and must start without the API's imports."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from onad_cli import api

    return getattr(api, name)
