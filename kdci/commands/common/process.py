"""Runs a command as the process: handles signals, and turns failures into an exit status."""

import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from kdci.commands.common.console import print_message
from kdci.errors import KdciError, ResourceError, UsageError, option
from kdci.writers.destination import OutputClosedError, commit_started


class SignalReceived(BaseException):
    """Unwinds the stack on a signal, so that partial outputs are removed."""


_received_signals: list[int] = []


def _handle_signal(signal_number: int, _frame: object) -> None:
    if not commit_started.is_set():
        _received_signals.append(signal_number)
        raise SignalReceived


def _retry_discarded_signal(unraisable: sys.UnraisableHookArgs) -> None:
    """Re-raise a SignalReceived that was discarded in a finalizer, as can happen in any import."""
    if isinstance(unraisable.exc_value, SignalReceived):
        signal.signal(signal.SIGALRM, _handle_signal)
        signal.setitimer(signal.ITIMER_REAL, 0.001)
    else:
        sys.__unraisablehook__(unraisable)


class _PandasImportBlocker:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _limit_library_overhead(needs_pandas: bool) -> None:
    # OpenBLAS threads would busy-wait on the cores that mining uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow imports pandas if it can, which takes 0.2 s.
    if not needs_pandas:
        sys.meta_path.insert(0, _PandasImportBlocker())


def get_exit_status(command: click.Command, name: str, args: list[str] | None = None) -> int:
    try:
        return int(command.main(args, name, standalone_mode=False) or 0)
    except OutputClosedError:
        return 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except KdciError as error:
        return _report_error(error)
    except MemoryError:
        return _report_error(ResourceError.from_memory_error())


def _report_error(error: KdciError) -> int:
    print_message(f"Error: {error.format_message(option.format_flag)}")
    return 2 if isinstance(error, UsageError) else 1


def run_as_process(command: click.Command, name: str) -> NoReturn:
    sys.set_int_max_str_digits(0)  # --count prints integers of any length
    _limit_library_overhead(
        needs_pandas=any(argument.startswith("--spark") for argument in sys.argv)
    )
    sys.unraisablehook = _retry_discarded_signal
    try:
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, _handle_signal)
        status = get_exit_status(command, name)
    except BaseException:
        # An extension module turns an exception during its import into an ImportError.
        if not _received_signals:
            raise
        status = 128 + _received_signals[0]
    with suppress(OSError, AttributeError):
        sys.stdout.flush()
    # Skip interpreter shutdown: it is slow, and a thread may be blocked in a read or a write.
    os._exit(status)
