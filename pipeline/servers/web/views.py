"""The read-only views: queries, pages, the growth queue and runs."""

import json
from dataclasses import asdict
from functools import cache
from typing import Any

from starlette.requests import Request

from pipeline.api import render
from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.errors import PeripheralError
from pipeline.markdown.resolver import LinkResolver
from pipeline.markdown.words import fold_text
from pipeline.servers.web.markdown import render_page
from pipeline.servers.web.pagination import get_row_limit, paginate_rows
from pipeline.servers.web.urls import get_path_parameter


def build_ask_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    question = request.query_params.get("q")
    context = {"question": question or "", "answer": None, "error_message": None}
    if question is None:
        return context
    try:
        answer = base.query(question)
    except PeripheralError as error:
        return context | {"error_message": str(error)}
    answer_json = json.dumps(asdict(answer), indent=2, ensure_ascii=False)
    return {**context, "answer": answer, "answer_text": render.format_answer(answer), "answer_json": answer_json}


def build_pages_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    titles = base.titles()
    filter_text = request.query_params.get("q", "")
    paths = list(titles)
    for word in set(fold_text(filter_text).split()):
        paths = [path for path in paths if word in fold_text(f"{path} {titles[path]}")]
    pagination = paginate_rows(request, paths)
    return {
        "pagination": pagination,
        "titles": titles,
        "metadata_by_path": {metadata.path: metadata for metadata in base.about(pagination.rows)},
        "filter_text": filter_text,
        "match_count": len(paths),
    }


def build_page_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    page = base.read(get_path_parameter(request))
    path = page.path
    get_resolver = cache(lambda: LinkResolver(base.titles()))
    graph = base.graph(path)
    return {
        "page": page,
        "metadata": next(iter(base.about([path])), None),
        "rendered_page": render_page(page.content, lambda target: get_resolver().resolve_link(target, path)),
        "backlinks": [edge for edge in graph.links if edge.target == path],
        "missing_pages": graph.queue,
    }


def build_queue_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    graph = base.graph(limit=get_row_limit(request))
    return {"pagination": paginate_rows(request, graph.queue), "total_count": graph.totals["queue"]}


def build_runs_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    return {"pagination": paginate_rows(request, base.runs(get_row_limit(request)))}
