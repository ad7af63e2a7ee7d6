import pytest
from web_support import WebServer

from pipeline import init


@pytest.fixture
def start_server(uninitialized_base):
    """A function that initializes the base with its current pages and starts a server on it.

    Teardown fails if a server that was still running has printed a traceback or a token.
    """
    servers = []

    def initialize_and_start(*arguments):
        init(uninitialized_base.root)
        servers.append(WebServer(uninitialized_base, *arguments))
        return servers[-1]

    yield initialize_and_start
    outputs = [server.stop() for server in servers if server.process.returncode is None]
    assert not any(word in output for output in outputs for word in ("Traceback", "token")), outputs


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def served_base(uninitialized_base, server):
    """The base after `server` has initialized it."""
    return uninitialized_base
