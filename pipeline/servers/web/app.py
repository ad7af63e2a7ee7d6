"""The Starlette application: maps URL paths to views and templates, and renders errors."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.errors import PeripheralError
from pipeline.servers.web import changes, views
from pipeline.servers.web.access import TOKEN_REQUIRED_MESSAGE, AccessControl
from pipeline.servers.web.request_queue import RequestQueue
from pipeline.servers.web.templating import templates
from pipeline.servers.web.urls import ROOT_PATH, build_change_url, get_path_parameter

# A view returns the context for its template.
View = Callable[[KnowledgeBase, Request], dict[str, Any]]

# (URL path, template name, view)
_GET_ROUTES: list[tuple[str, str, View]] = [
    ("/", "changes", changes.build_changes_context),
    ("/changes/{path:path}", "change", changes.build_change_context),
    ("/log", "log", changes.build_log_context),
    ("/ask", "ask", views.build_ask_context),
    ("/pages", "pages", views.build_pages_context),
    ("/pages/{path:path}", "page", views.build_page_context),
    ("/queue", "queue", views.build_queue_context),
    ("/runs", "runs", views.build_runs_context),
]


def build_app(base: KnowledgeBase, access: AccessControl, request_queue: RequestQueue) -> Starlette:
    def render_template(template_name: str, status_code: int = 200, **context: Any) -> Response:
        template = templates.get_template(f"{template_name}.html")
        html = template.render(base=base.root.name, token=access.token, **context)
        return HTMLResponse(html.encode(errors="replace"), status_code)

    async def handle_view(template_name: str, view: View, request: Request) -> Response:
        response = await request_queue.run_job_with_timeout(
            lambda: render_template(template_name, **view(base, request)), str(request.url)
        )
        if response is None:
            response = render_template("waiting", 202)
            response.headers["Refresh"] = "1"
        return response

    async def handle_review_form(request: Request) -> Response:
        form = await request.form(max_files=0, max_fields=8)
        path = get_path_parameter(request)
        if not access.is_valid_token(form.get("token")):
            raise HTTPException(403, f"Nothing was changed. {TOKEN_REQUIRED_MESSAGE}")

        def submit_review() -> Response:
            try:
                changes.apply_review_action(base, path, str(form.get("action")), str(form.get("version")))
            except (PeripheralError, OSError) as error:
                return render_template("error", 409, title="Nothing was changed", message=error, path=path)
            return RedirectResponse(f"{build_change_url(path)}?done=1", 303)

        return await request_queue.run_job(submit_review)

    async def handle_error(request: Request, error: Exception) -> Response:
        status_code, message = (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, error)
        return render_template("error", status_code, title="That did not work", message=message, path=None)

    async def serve_stylesheet(request: Request) -> Response:
        return FileResponse(Path(__file__).with_name("style.css"), media_type="text/css")

    return Starlette(
        routes=[
            *(
                Route(ROOT_PATH + path, partial(handle_view, template_name, view))
                for path, template_name, view in _GET_ROUTES
            ),
            Route(ROOT_PATH + "/changes/{path:path}", handle_review_form, methods=["POST"]),
            Route(ROOT_PATH + "/style.css", serve_stylesheet),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=access.dispatch_request)],
        exception_handlers=dict.fromkeys((HTTPException, PeripheralError, OSError), handle_error),
    )
