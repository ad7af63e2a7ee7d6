"""The HTTP server of the web UI. It listens on the loopback address until it is interrupted."""

import os
import socket
import threading
from collections.abc import Callable

import uvicorn

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.errors import PeripheralError
from pipeline.servers.web.access import LOOPBACK_ADDRESS, AccessControl
from pipeline.servers.web.app import build_app
from pipeline.servers.web.request_queue import RequestQueue

# Exceeds the longest URL that a browser sends, so that an oversized query gets this application's error message.
_MAX_HEADER_BYTES = 5_000_000


def run_server(base: KnowledgeBase, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Calls `on_ready` with the URL, including the token, once the port accepts connections."""
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, port or 0))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise PeripheralError(f"cannot listen on port {port or 0}: {cause}; choose another with --port") from None
    # Without TCP_NODELAY, a response body is delayed by 40 ms until its headers are acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    access = AccessControl(listener.getsockname()[1])
    request_queue = RequestQueue()
    config = uvicorn.Config(
        build_app(base, access, request_queue),
        http="h11",
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        log_level="error",
        access_log=False,  # The access log would contain the token.
    )
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
    on_ready(access.url)
    request_queue.process_jobs()
