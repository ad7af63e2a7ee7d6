"""The bearer token that the MCP server requires over HTTP, where any local user can connect."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from mcp.server.auth.provider import AccessToken

from pipeline.storage.files import write_atomically
from pipeline.storage.paths import get_state_directory

_FILE_NAME = "mcp-token"


def ensure_token_file(root: Path) -> Path:
    """Creates the file if it is missing or empty. It persists, so that a client is configured only once."""
    file = get_state_directory(root) / _FILE_NAME
    # `write_atomically` copies this mode before it writes the token.
    file.touch(mode=0o600)
    if not file.read_bytes().strip():
        write_atomically(file, f"{secrets.token_urlsafe(32)}\n".encode())
    return file


@dataclass(frozen=True)
class StaticTokenVerifier:
    expected_token: bytes

    async def verify_token(self, token: str) -> AccessToken | None:
        is_valid = secrets.compare_digest(token.encode(), self.expected_token)
        return AccessToken(token=token, client_id="local", scopes=[]) if is_valid else None
