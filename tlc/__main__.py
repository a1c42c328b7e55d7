"""The entry point of the process. It installs the signal handlers before it imports the rest of tlc."""

import gc
import os
import signal
import sys

_received_signals: list[int] = []


def _raise_exit(signal_number: int, _frame: object) -> None:
    """Unwinds the stack, so that no temporary file or child process is left."""
    _received_signals.append(signal_number)
    raise KeyboardInterrupt if signal_number == signal.SIGINT else SystemExit(128 + signal_number)


def _repeat_discarded_signal(unraisable: sys.UnraisableHookArgs) -> None:
    """Python discards an exception in a finaliser or a C callback, and numba's compiler runs many of both."""
    from threading import Timer

    if _received_signals and unraisable.exc_type in (KeyboardInterrupt, SystemExit):
        Timer(0.05, os.kill, (os.getpid(), _received_signals[0])).start()
    else:
        sys.__unraisablehook__(unraisable)


def main() -> int:
    handled_signals = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    try:
        for signal_number in handled_signals:
            signal.signal(signal_number, _raise_exit)
        sys.unraisablehook = _repeat_discarded_signal
        gc.set_threshold(200_000)  # a netlist is many small objects and no garbage
        from tlc.cli import main as cli

        try:
            return cli.main(sys.argv[1:])
        except Exception as error:
            if _received_signals:  # an extension module turns an interrupted import into an ImportError
                return 128 + _received_signals[0]
            return cli.report_unexpected_error(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        gc.freeze()  # the interpreter then skips a full collection at exit
        for signal_number in handled_signals:  # no traceback from the interpreter's shutdown either
            signal.signal(signal_number, signal.SIG_DFL)


if __name__ == "__main__":
    sys.exit(main())
