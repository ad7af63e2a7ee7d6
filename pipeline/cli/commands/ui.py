"""The `ui` command."""

import sys
from argparse import Namespace

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.cli.output import print_result
from pipeline.servers.web.server import run_server


def execute_command(arguments: Namespace) -> int:
    def print_url(url: str) -> None:
        print_result(arguments, {"url": url}, url)
        sys.stdout.flush()

    with KnowledgeBase(arguments.kb, arguments.model, monitor=True) as base:
        run_server(base, arguments.port, print_url)
    return 0
