"""The Jinja environment and its filters. Every value is escaped unless it is `Markup`."""

from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline.api.render import format_trust
from pipeline.results import Trust
from pipeline.servers.web.highlighting import highlight_characters, render_word_diff
from pipeline.servers.web.urls import ROOT_PATH, build_change_url, build_page_url


def _format_time(time: float | str) -> str:
    local_time = datetime.fromisoformat(time).astimezone() if isinstance(time, str) else datetime.fromtimestamp(time)
    return f"{local_time:%Y-%m-%d %H:%M}"


def _format_sentence(message: object) -> str:
    """Capitalizes `message`, unless it starts with a path, and ends it with a period."""
    text = str(message)
    starts_with_word = text.partition(" ")[0].isalpha() and not text.partition(" ")[2].partition(" ")[0].endswith(".md")
    return f"{text[:1].upper() if starts_with_word else text[:1]}{text[1:].removesuffix('.')}."


templates = Environment(
    loader=PackageLoader("pipeline.servers.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {"render_word_diff": render_word_diff, "root_path": ROOT_PATH}
templates.filters |= {
    "build_change_url": build_change_url,
    "build_page_url": build_page_url,
    "highlight_characters": highlight_characters,
    "format_time": _format_time,
    "format_sentence": _format_sentence,
    "format_trust": format_trust,
    "format_provenance": lambda depth: format_trust(Trust(depth, 0, 0)),
    "format_count": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
}
