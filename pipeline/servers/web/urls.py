"""Builds and parses the URLs of a page and of its change."""

import secrets
from urllib.parse import quote

from starlette.requests import Request

from pipeline.errors import PeripheralError

# A cookie cannot be limited to a port, but it can to a path. No other local server knows this one.
ROOT_PATH = f"/{secrets.token_urlsafe(16)}"


def build_page_url(path: str) -> str:
    return f"{ROOT_PATH}/pages/{quote(path)}"


def build_change_url(path: str) -> str:
    return f"{ROOT_PATH}/changes/{quote(path)}"


def get_path_parameter(request: Request) -> str:
    """Rejects an empty `path`, which the API treats as all pages, and an absolute one, which it treats as a file."""
    path: str = request.path_params["path"]
    if not path or path.startswith("/"):
        raise PeripheralError(f"{path!r} is not a Markdown page of the base")
    return path
