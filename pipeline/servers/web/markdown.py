"""Renders a page as HTML without scripts or external resources, and resolves its links to other pages of the base."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from pipeline.markdown import fields
from pipeline.markdown.blocks import get_front_matter
from pipeline.markdown.links import Link, encode_link_path, find_links, replace_links
from pipeline.markdown.sections import get_title_heading
from pipeline.servers.web.urls import build_page_url

# Maps a link target to a page path, or to None if there is no such page.
TargetResolver = Callable[[str], str | None]

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).use(tasklists_plugin)
# Pandoc's dollar sign rules keep prices as plain text. The block rule is quadratic on unclosed formulas.
_PARSER.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True).disable("math_block")
_EXTERNAL_URL = re.compile(r"https?://|mailto:", re.I)
_EXPLICIT_ANCHOR = re.compile(r"\s*\{#([\w-]+)\}$")


@dataclass(frozen=True)
class RenderedPage:
    front_matter: Markup
    body: Markup
    has_title: bool


def render_page(text: str, resolve_target: TargetResolver) -> RenderedPage:
    tokens = _PARSER.parse(replace_links(fields.get_body(text), _convert_wikilink))
    anchor_counts: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            anchor = _extract_heading_anchor(tokens[index + 1].children or [])
            token.attrs["id"] = f"{anchor}-{anchor_counts[anchor]}" if anchor_counts[anchor] else anchor
            anchor_counts[anchor] += 1
        # The parser emits column alignment as an inline style, which the Content-Security-Policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        _sanitize_inline_tokens(token.children or [], resolve_target)
    body = Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))
    front_matter = _render_front_matter(get_front_matter(text), resolve_target)
    return RenderedPage(front_matter, body, bool(get_title_heading(text)))


def _format_destination(link: Link) -> str:
    return encode_link_path(link.target) + link.anchor


def _convert_wikilink(link: Link) -> str | None:
    if not link.is_wikilink:
        return None
    label = re.sub(r"[\\*_`<&|~]", r"\\\g<0>", link.label or link.target or link.anchor[1:])
    return f"[{label}]({_format_destination(link)})"


def _slugify_text(text: str) -> str:
    return re.sub(r"[^\w-]", "", text.strip().lower().replace(" ", "-"))


def _extract_heading_anchor(tokens: list[Token]) -> str:
    if tokens and tokens[-1].type == "text" and (match := _EXPLICIT_ANCHOR.search(tokens[-1].content[-200:])):
        tokens[-1].content = tokens[-1].content.removesuffix(match[0])
        return _slugify_text(match[1])
    return _slugify_text("".join(token.content for token in tokens))


def _resolve_url(destination: str, resolve_target: TargetResolver) -> str | None:
    """An http(s) or mailto URL, a fragment or a page URL. None for any other scheme or any other URL of this server."""
    if _EXTERNAL_URL.match(destination):
        return destination
    target, _, fragment = destination.partition("#")
    anchor = f"#{quote(_slugify_text(unquote(fragment).rpartition('#')[2]))}" if fragment else ""
    if not target:
        return anchor or None
    path = resolve_target(unquote(target))
    return path and build_page_url(path) + anchor


def _sanitize_inline_tokens(tokens: list[Token], resolve_target: TargetResolver) -> None:
    open_tags = []
    for token in tokens:
        if token.type == "image":
            placeholder = Markup('<span class="image" title="Images are not loaded: {}">image: {}</span>')
            source = unquote(str(token.attrs["src"]))[:200]
            token.type, token.content = "html_inline", placeholder.format(source, token.content or source)
        elif token.type == "link_open":
            destination = str(token.attrs["href"])
            if url := _resolve_url(destination, resolve_target):
                token.attrs |= {"href": url} | ({"rel": "noreferrer"} if _EXTERNAL_URL.match(url) else {})
            else:
                token.tag = "span"
                token.attrs = {"class": "missing", "title": f"No such page: {unquote(destination)}"}
            open_tags.append(token.tag)
        elif token.type == "link_close":
            token.tag = open_tags.pop()


def _render_front_matter(front_matter: str, resolve_target: TargetResolver) -> Markup:
    """Renders `front_matter` verbatim, since it is often not valid YAML, but converts its local links to hyperlinks."""
    text = "\n".join(front_matter.splitlines()[1:-1])
    parts, offset = [], 0
    for link in find_links(f"---\n{text}\n---\n"):
        start, end = link.start - len("---\n"), link.end - len("---\n")
        if link.is_local and (url := _resolve_url(_format_destination(link), resolve_target)):
            parts += [text[offset:start], Markup('<a href="{}">{}</a>').format(url, text[start:end])]
            offset = end
    return Markup().join([*parts, text[offset:]])
