from support import CORRUPTED_TEXT, EXECUTABLE, ORIGINAL_TEXT, PAGE, build_stdio_parameters, run_mcp_session


def test_stdio_connection_survives_llama_cpp_loading_and_inference(base, small_gguf):
    async def call_tools(client):
        base.write_pages({PAGE: CORRUPTED_TEXT})
        query_reply = await client.call_tool("peripheral_query", {"query": "how do I restore a backup?"})
        assert not query_reply.is_error and "snvpqhxt" not in repr(query_reply)
        read_reply = await client.call_tool("peripheral_read", {"path": PAGE})
        assert read_reply.structured_content["content"] == ORIGINAL_TEXT

    run_mcp_session(build_stdio_parameters(EXECUTABLE, "mcp", "--kb", base.root, "--model", small_gguf), call_tools)
