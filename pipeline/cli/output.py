"""Prints a command's result."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict

from pipeline.api.render import escape_control_characters


def print_result(arguments: Namespace, value: object, text: str) -> None:
    """Prints `value` as JSON if --json is set, and `text` otherwise."""
    if arguments.json:
        # The output is ASCII only, so that no character of a page can end the line or control the terminal.
        print(json.dumps(value, default=asdict))
    else:
        text = text.removesuffix("\n")
        print(escape_control_characters(text) if sys.stdout.isatty() else text)
