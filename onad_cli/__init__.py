"""Online anomaly detection for streams of records. `Scorer` is the Python interface."""

# Importing anything here, `typing` too, would delay the moment when the command can catch Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from onad_cli.api import Scorer, Scores
    from onad_cli.core.errors import OnadError

__version__ = "0.2.0"
__all__ = ["OnadError", "Scorer", "Scores"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    module = "core.errors" if name == "OnadError" else "api"
    return getattr(import_module(f"{__name__}.{module}"), name)
