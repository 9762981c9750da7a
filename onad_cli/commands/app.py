"""The commands as one program, and the one place that turns errors into exit statuses."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from onad_cli import __version__
from onad_cli.core.errors import OnadError, printable
from onad_cli.core.memory import keep_freed_memory
from onad_cli.numerics import compiling

COMMANDS = (
    "run",
    "fit",
    "transform",
    "threshold",
    "evaluate",
    "accept",
    "state",
    "init",
    "stages",
    "report",
    "backfill",
    "compile",
)
_CLOSED_PIPE = 128 + signal.SIGPIPE


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"onad {__version__}")
        raise typer.Exit


def _onad(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Online anomaly detection: JSON Lines or CSV in, the same records with scores out.

    Example: cat metrics.jsonl | onad run --group-by host --only alerts
    """


def build_app(first_word: str = "") -> typer.Typer:
    """With the name of a command, the others are not even imported."""
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(
        no_args_is_help=True, pretty_exceptions_enable=False, context_settings=settings
    )
    app.callback()(_onad)
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        command = getattr(import_module(f"onad_cli.commands.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _fail(message: str, status: int) -> int:
    lines = "\n".join(map(printable, message.split("\n", 1)))
    print(f"onad: {lines}", file=sys.stderr)
    return status


def exit_status(arguments: list[str]) -> int:
    try:
        command = typer.main.get_command(build_app(arguments[0] if arguments else ""))
        status = command.main(arguments, "onad", standalone_mode=False)
        sys.stdout.flush()
    except OnadError as error:
        return _fail(str(error), error.status)
    except BrokenPipeError:
        return _CLOSED_PIPE
    except SystemExit as stop:
        # typer's way of reporting a closed pipe.
        return (
            _CLOSED_PIPE if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
        )
    except OSError as error:
        what = f"cannot open {error.filename}: " if error.filename else ""
        return _fail(f"{what}{error.strerror or error}", 1)
    except UnicodeEncodeError as error:
        return _fail(f"a name is not valid UTF-8: {error.object[:200]!r}", 1)
    except MemoryError:
        return _fail("out of memory: lower limits.memory, or use smaller stages", 1)
    except Exception as error:
        if not hasattr(error, "format_message"):
            raise
        context: Any = getattr(error, "ctx", None)
        message = error.format_message().replace("\n", " ")
        help_hint = f"\nSee `{context.command_path if context else 'onad'} --help`."
        return _fail(message + help_hint, 2) if message.strip() else 2
    return status if isinstance(status, int) else 0


def run_app() -> NoReturn:
    # Imports and parsed records make many objects and almost no cycles.
    gc.set_threshold(1_000_000)
    # No kernel calls BLAS, and its idle threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A kernel that returns should not wait long for a thread that is parsing.
    sys.setswitchinterval(0.0005)
    keep_freed_memory()
    compiling.may_start_workers = True
    status = exit_status(sys.argv[1:])
    try:
        sys.stderr.flush()
    finally:
        # All is written. Tearing down LLVM and Arrow would add a tenth of a second.
        os._exit(status)
