"""Shared by all of the project's commands: invalid input prints one line on standard error and exits non-zero."""

import argparse
import io
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from pipeline.errors import PeripheralError


class CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def parse_positive_int(value: str) -> int:
    if not value.isdecimal() or not 0 < int(value[:20]) < 10**12:
        raise argparse.ArgumentTypeError(f"{value!r} is not an integer above 0, of at most 12 digits")
    return int(value)


def configure_logging(*packages: str) -> None:
    """Logs each record of `packages` once on standard error, even if a library configures the root logger."""
    import logging

    for logger in map(logging.getLogger, packages):
        logger.addHandler(logging.StreamHandler(sys.stderr))
        logger.setLevel(logging.INFO)
        logger.propagate = False


def run_command(parser: CommandParser, action: Callable[[argparse.Namespace], int | None]) -> NoReturn:
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    arguments = parser.parse_args()
    try:
        exit_status = action(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        exit_status = 141
    except (PeripheralError, OSError) as error:
        print(f"{parser.prog}: {' '.join(str(error).split())}", file=sys.stderr)
        exit_status = 2
    except KeyboardInterrupt:
        exit_status = 130
    sys.exit(exit_status)
