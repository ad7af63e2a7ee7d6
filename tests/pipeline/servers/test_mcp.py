"""Tests of the MCP server through the SDK's client."""

import socket
import subprocess
import sys
import time

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from support import CORRUPTED_TEXT, EXECUTABLE, ORIGINAL_TEXT, PAGE, build_stdio_parameters, run_mcp_session

from pipeline.servers.mcp import REPEATED_RESULTS_NOTE
from pipeline.storage.paths import get_state_directory


def test_tools_return_trusted_text_after_page_is_corrupted(base):
    async def call_tools(client):
        tools = (await client.list_tools()).tools
        tool_names = [tool.name.removeprefix("peripheral_") for tool in tools]
        assert tool_names == ["query", "read", "status", "graph", "write"]
        assert [tool.annotations.read_only_hint for tool in tools] == [True] * 4 + [False]
        query_arguments = {"query": "how do I restore a backup?"}
        first_result = (await client.call_tool("peripheral_query", query_arguments)).structured_content
        second_result = (await client.call_tool("peripheral_query", query_arguments)).structured_content
        assert first_result["results"] == second_result["results"] and first_result["results"][0]["notice"] is None
        assert (first_result["note"], second_result["note"]) == (None, REPEATED_RESULTS_NOTE)

        base.write_pages({PAGE: CORRUPTED_TEXT})
        calls = [("peripheral_query", query_arguments), ("peripheral_read", {"path": PAGE}), ("peripheral_status", {})]
        replies = [await client.call_tool(*call) for call in calls]
        assert "snvpqhxt" not in repr(replies) and replies[2].structured_content["out_of_date"] == []
        page = replies[1].structured_content
        assert (page["decision"], page["content"]) == ("block", ORIGINAL_TEXT)

        empty_reply = await client.call_tool("peripheral_query", {"query": "Which volcano erupted in 1883?"})
        assert empty_reply.structured_content["results"] == [] and "Nothing" in empty_reply.structured_content["note"]
        outside_path_reply = await client.call_tool("peripheral_read", {"path": "../home/x.md"})
        assert outside_path_reply.is_error and "not a Markdown page inside" in outside_path_reply.content[0].text

    run_mcp_session(build_stdio_parameters(EXECUTABLE, "mcp", "--kb", base.root), call_tools)


STDOUT_WRITING_SERVER_SCRIPT = """
import os, sys
from pipeline import KnowledgeBase
from pipeline.servers.mcp import run_server
from pipeline.systems.heuristic import HeuristicSystem

class StdoutWritingSystem(HeuristicSystem):
    def route(self, query, corpus):
        os.write(1, b"a native library speaks, with no line end")
        return super().route(query, corpus)

run_server(KnowledgeBase(sys.argv[1], StdoutWritingSystem()), None)
"""


def test_stdio_connection_survives_native_write_to_stdout(base):
    async def call_tools(client):
        with anyio.fail_after(60):
            reply = await client.call_tool("peripheral_query", {"query": "snapshot"})
        assert reply.structured_content["results"][0]["path"] == PAGE

    run_mcp_session(build_stdio_parameters(sys.executable, "-c", STDOUT_WRITING_SERVER_SCRIPT, base.root), call_tools)


def test_http_transport_requires_the_token_and_rejects_foreign_host_and_origin(base):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}/mcp"

    async def call_tools(client):
        read_reply = await client.call_tool("peripheral_read", {"path": PAGE})
        assert read_reply.structured_content["content"] == ORIGINAL_TEXT

    with subprocess.Popen([EXECUTABLE, "mcp", "--kb", base.root, "--port", str(port)]) as server:
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            token_file = get_state_directory(base.root) / "mcp-token"
            assert token_file.stat().st_mode & 0o777 == 0o600
            headers = {"Authorization": f"Bearer {token_file.read_text().strip()}"}
            run_mcp_session(
                streamable_http_client(url, http_client=httpx2.AsyncClient(headers=headers, timeout=60)), call_tools
            )
            for request_headers, expected_status in (
                ({}, 401),
                ({"Authorization": "Bearer wrong"}, 401),
                (headers | {"Host": "other.example"}, 421),
                (headers | {"Origin": "https://other.example"}, 403),
            ):
                assert httpx2.post(url, json={}, headers=request_headers).status_code == expected_status
        finally:
            server.terminate()


def test_write_and_graph_tools_work_and_read_only_server_omits_write(base):
    async def check_writable_server(client):
        async def call_write_tool(**arguments):
            return (await client.call_tool("peripheral_write", arguments)).structured_content

        assert (await call_write_tool(text="Tapes are kept in the [[vault]].", path=PAGE))["status"] == "written"
        assert "more public" in (await call_write_tool(path=PAGE, field="tier=A"))["reason"]
        assert f"vault: linked from {PAGE}" in (await client.call_tool("peripheral_graph", {})).content[0].text
        assert (await client.call_tool("peripheral_write", {"text": "Text.", "path": "../up.md"})).is_error

    async def check_read_only_server(client):
        assert "peripheral_write" not in [tool.name for tool in (await client.list_tools()).tools]

    run_mcp_session(build_stdio_parameters(EXECUTABLE, "mcp", "--kb", base.root), check_writable_server)
    run_mcp_session(build_stdio_parameters(EXECUTABLE, "mcp", "--read-only", "--kb", base.root), check_read_only_server)
