"""The entry point of the `peripheral` command."""

import gc
import os
import sys
from argparse import Namespace
from contextlib import suppress
from importlib import import_module

from pipeline.cli.arguments import configure_logging, run_command
from pipeline.cli.parser import build_parser


def main() -> None:
    # Imports allocate many objects and free few. At the default threshold, collecting takes a tenth of the start-up.
    gc.set_threshold(100_000)
    try:
        run_command(build_parser(), _dispatch_command)
    except SystemExit as system_exit:
        # All files are already saved and closed, and deallocating the models would take a sixth of a query's run time.
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(int(system_exit.code or 0))


def _dispatch_command(arguments: Namespace) -> int:
    """Imports only the module of the selected command, which keeps `--help` and the reading commands fast."""
    if arguments.command in ("query", "route"):
        import_module("pipeline.models.embedded.preload").preload_embedder_tokenizer()
    configure_logging("pipeline")
    return int(import_module(f"pipeline.cli.commands.{arguments.module}").execute_command(arguments))
