"""The entry point. Signals are caught before anything is imported that takes time."""

from onad_cli.commands.signals import stop_at_once_on_signals


def main() -> None:
    stop_at_once_on_signals()
    from onad_cli.commands.app import run_app

    run_app()
