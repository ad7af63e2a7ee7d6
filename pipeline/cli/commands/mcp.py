"""The `mcp` command."""

from argparse import Namespace

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.servers.mcp import run_server


def execute_command(arguments: Namespace) -> int:
    with KnowledgeBase(arguments.kb, arguments.model, monitor=True) as base:
        run_server(base, arguments.port, arguments.read_only)
    return 0
