"""Console script entry points, which install a SIGINT handler before importing their command."""

import os
import signal

lazy from kdci import cli, fim

# The default handler would print a traceback if SIGINT arrived during an import.
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, lambda signal_number, _frame: os._exit(128 + signal_number))


def run_kdci() -> None:
    cli.main()


def run_fim_all() -> None:
    fim.main("all")


def run_fim_closed() -> None:
    fim.main("closed")


def run_fim_maximal() -> None:
    fim.main("maximal")


if __name__ == "__main__":
    run_kdci()
