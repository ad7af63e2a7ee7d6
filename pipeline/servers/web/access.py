"""Access control: allows only a local browser that has presented the token, and rejects cross-origin requests."""

import secrets

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from pipeline.servers.web.urls import ROOT_PATH

LOOPBACK_ADDRESS = "127.0.0.1"
TOKEN_REQUIRED_MESSAGE = "Open the address that `peripheral ui` printed, with its token. Each start has a new one."

_COOKIE_NAME = "peripheral-session"
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # With no-referrer, a browser would submit same-origin forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class AccessControl:
    """`token` is exchanged for a cookie that a browser sends only to URLs under `ROOT_PATH`. A form requires both."""

    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self._session_id = secrets.token_urlsafe(24)
        self.url = f"http://{LOOPBACK_ADDRESS}:{port}/?token={self.token}"
        self._allowed_hosts = {name if port == 80 else f"{name}:{port}" for name in (LOOPBACK_ADDRESS, "localhost")}

    def is_valid_token(self, candidate: object) -> bool:
        return _is_matching_secret(candidate, self.token)

    async def dispatch_request(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._intercept_request(request) or await call_next(request)
        response.headers.update(_SECURITY_HEADERS)
        return response

    def _intercept_request(self, request: Request) -> Response | None:
        host = request.headers.get("host")
        if host not in self._allowed_hosts:
            return PlainTextResponse("Refused: this page answers only at its own loopback address.", 403)
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("Refused: the request came from another site.", 403)
        if request.method == "GET" and self.is_valid_token(request.query_params.get("token")):
            # The redirect removes the token from the URL before any page could leak it.
            response = RedirectResponse(f"{ROOT_PATH}/", 303)
            response.set_cookie(_COOKIE_NAME, self._session_id, path=ROOT_PATH, httponly=True, samesite="strict")
            return response
        if not _is_matching_secret(request.cookies.get(_COOKIE_NAME), self._session_id):
            return PlainTextResponse(TOKEN_REQUIRED_MESSAGE, 403)
        return None


def _is_matching_secret(candidate: object, secret: str) -> bool:
    return isinstance(candidate, str) and candidate.isascii() and secrets.compare_digest(candidate, secret)
