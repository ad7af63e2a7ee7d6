"""Finds the HTML elements that a browser does not show."""

import html
import re
from collections.abc import Iterator

from pipeline.markdown.literals import Span, mask_code
from pipeline.markdown.mdx import JSX_ATTRIBUTES_PATTERN

_TAG = re.compile(rf"<(?P<slash>/?)(?P<name>[a-zA-Z][\w-]*)(?=[\s/>])(?P<attributes>{JSX_ATTRIBUTES_PATTERN})>")
_ATTRIBUTE = re.compile(r"""([\w:-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|\{\{(.*?)\}\}|(\S+)))?""", re.S)
_STYLE_ELEMENT = re.compile(r"<style\b[^<>]*>([^<]*)", re.I)
_CSS_RULE = re.compile(r"(?<![^{}])([^{}]+)\{([^{}]*)\}")
_ZERO = r"(?:0*\.)?0+(?:[a-z]+|%)?(?=[;!]|$)"
# These match declarations in lowercase without whitespace. JSX writes `font-size` as `fontSize`.
_HIDING_DECLARATION = re.compile(
    rf"(?:^|;)(?:display:none|(?:content-?)?visibility:(?:hidden|collapse)|color:transparent|clip:rect\([01]"
    rf"|(?:opacity|font-?size):{_ZERO}|font-?size:1p[xt]|transform:scale\(0\)"
    rf"|(?:text-?indent|(?:margin-?)?(?:left|top|right)):-\d{{3}})"
    rf"|^(?=.*overflow:hidden)(?:.*;)?(?:max-?)?(?:height|width):{_ZERO}"
    r"|^(?!.*background)(?:.*;)?color:(?:white|#fff(?:fff)?\b|rgba?\(255;255;255)"
    r"|^(?=(?:.*;)?color:([^;]+)(?:;|$))(?:.*;)?background(?:-?color)?:\1(?:;|$)"
)
_HIDING_SELECTORS = frozenset({"template", ".hidden", ".invisible", ".d-none", ".sr-only", ".visually-hidden"})
_VOID_ELEMENTS = ("img", "input", "br", "hr", "source", "embed", "meta", "link")
# Without a closing tag, any other element ends with its paragraph.
_CONTAINER_ELEMENTS = ("div", "section", "article", "aside", "details", "table", "template")
_PARAGRAPH_END = re.compile(r"\n[ \t]*\r?\n|\Z")


def find_hidden_elements(text: str) -> Iterator[Span]:
    masked_text = mask_code(text) if "<" in text else ""
    selectors = _HIDING_SELECTORS | set(_find_hiding_selectors(masked_text))
    tags = list(_TAG.finditer(masked_text))
    element_ends = _match_closing_tags(tags)
    end = 0
    for tag in tags:
        if tag.start() >= end and not tag["slash"] and _is_hidden(tag, selectors):
            end = element_ends.get(tag.start()) or _find_implied_end(tag)
            yield tag.start(), end


def _find_hiding_selectors(text: str) -> Iterator[str]:
    for selectors, declarations in _CSS_RULE.findall("".join(_STYLE_ELEMENT.findall(text))):
        yield from map(str.strip, selectors.lower().split(",")) if _is_hiding_style(declarations) else ()


def _is_hiding_style(style: str) -> bool:
    return bool(_HIDING_DECLARATION.search(re.sub(r"""/\*.*?\*/|[\s"']""", "", style.lower()).replace(",", ";")))


def _is_hidden(tag: re.Match[str], hiding_selectors: frozenset[str]) -> bool:
    attributes = {name: html.unescape("".join(value)) for name, *value in _ATTRIBUTE.findall(tag["attributes"].lower())}
    class_names = f"{attributes.get('class', '')} {attributes.get('classname', '')}".split()
    selectors = {tag["name"].lower(), f"#{attributes.get('id')}", *(f".{name}" for name in class_names)}
    color = f"color:{attributes['color']};" if tag["name"].lower() == "font" and "color" in attributes else ""
    is_selected = not hiding_selectors.isdisjoint(selectors)
    return "hidden" in attributes or is_selected or _is_hiding_style(color + attributes.get("style", ""))


def _match_closing_tags(tags: list[re.Match[str]]) -> dict[int, int]:
    """Maps the start offset of each closed element to its end offset."""
    element_ends = {}
    open_offsets: dict[str, list[int]] = {}
    for tag in tags:
        offsets = open_offsets.setdefault(name := tag["name"].lower(), [])
        if name in _VOID_ELEMENTS or (tag["attributes"].endswith("/") and name not in _CONTAINER_ELEMENTS):
            element_ends[tag.start()] = tag.end()
        elif not tag["slash"]:
            offsets.append(tag.start())
        elif offsets:
            element_ends[offsets.pop()] = tag.end()
    return element_ends


def _find_implied_end(tag: re.Match[str]) -> int:
    if tag["name"].lower() in _CONTAINER_ELEMENTS:
        return len(tag.string)
    return next(_PARAGRAPH_END.finditer(tag.string, tag.end())).start()
