"""The MCP server and the web UI."""
