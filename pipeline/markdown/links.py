"""The links of a page: wikilinks, Markdown links, reference definitions and HTML, outside code and formulas."""

import html
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from pipeline.markdown.blocks import parse_blocks, replace_spans
from pipeline.markdown.fields import is_transcript
from pipeline.markdown.literals import INLINE_MATH_PATTERN, mask_code, mask_display_math
from pipeline.markdown.words import extract_terms

_LINK = re.compile(
    r"(?<!`)(?P<ticks>`{1,3})(?!`).{1,500}?(?<!`)(?P=ticks)(?!`)|\\[\[!]"
    rf"|{INLINE_MATH_PATTERN}"
    r"|!?\[\[ *(?P<name>[^\[\]|#\n]{0,300}?) *(?P<part>#[^\[\]|\n]{0,300}?)?(?:\\?\|(?P<label>[^\[\]\n]{0,300}))?\]\]"
    r"(?!\()"
    r"|!?\[(?P<text>(?:[^\[\]]|\[[^\[\]]{0,300}\]){0,500}+)\]\(\s{0,9}"
    r"(?:<(?P<spaced>[^<>#\n]{0,2000})[^<>\n]{0,300}>|(?P<path>(?:[^()#?\s]|\([^()\s]{0,200}\)){0,2000}+)"
    r"(?P<fragment>[^()\s]{0,300}))"
    r"""(?:\s{1,9}(?:"[^"]{0,300}"|'[^']{0,300}'))?\s{0,9}\)"""
    r"|^[ >]{0,9}\[(?P<reference>[^\[\]^\n][^\[\]\n]{0,300})\]:[ \t]*"
    r"""<?(?P<defined>(?<=<)[^<>#\n]{1,2000}|[^\s<>#]{1,2000})[^\s]*(?:[ \t]+["'(][^\n]*)?[ \t]*(?=\r?$)""",
    re.M | re.S,
)
_EXTERNAL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//|\{|www\.")
_ATTACHMENT = re.compile(r"\.(?!(?:md|mdx|markdown|html)$)[a-z][a-z0-9]{0,6}$", re.I)
# Omits the extensions that also end the names of products, such as Node.js, Fly.io and ASP.NET.
_FILE_EXTENSIONS = frozenset(
    re.findall(
        r"\w+",
        "png jpg jpeg gif svg webp avif bmp tif tiff heic heif ico psd eps raw dng stl dwg "
        "mp3 m4a wav ogg oga opus flac aac aif aiff wma 3gp mid midi mp4 m4v webm ogv mov mkv avi wmv mpg mpeg srt vtt "
        "pdf epub mobi djvu doc docx odt rtf txt tex bib xls xlsx xlsm ods ppt pptx odp eml ics vcf gpx kml "
        "canvas base excalidraw drawio xmind ttf otf woff woff2 "
        "csv tsv json jsonl geojson xml yaml yml toml ini cfg conf log sql sqlite parquet ipynb "
        "py sh ps1 bat cpp java css patch zip tar gz tgz bz2 xz zst 7z rar iso dmg exe msi deb rpm apk jar bin",
    )
)
_HTML_TAG = re.compile(r"""<[a-zA-Z][\w-]*\s(?:"[^"]*+"|'[^']*+'|[^<>"'])*+>""")
_URL_ATTRIBUTE = re.compile(
    r"""(?<=\s)(?P<name>href|src|srcset|poster|data)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"'<>]+))""", re.I
)
_URL_PATH = re.compile(r"\A\s*([^#?]+)")
_SRCSET_PATH = re.compile(r"(?:\A|,)\s*([^\s#?,]+)")


@dataclass(frozen=True)
class Link:
    """The link `text[start:end]`, with its target at `target_span`. `label` is empty if the link has no link text."""

    start: int
    end: int
    target_span: tuple[int, int]
    target: str
    label: str
    is_wikilink: bool
    is_embed: bool
    is_definition: bool
    anchor: str = ""

    @property
    def is_local(self) -> bool:
        """Whether `target` refers to another file in the base."""
        return bool(self.target) and (self.is_wikilink or not _EXTERNAL.match(self.target))

    @property
    def is_attachment(self) -> bool:
        """`[[Node.js]]` names a page, but `[[plan.png]]` and `[script](run.js)` do not."""
        return is_file_name(self.target) if self.is_wikilink else bool(_ATTACHMENT.search(self.target))

    @property
    def can_target_page(self) -> bool:
        """`[[package.json]]` is an attachment, unless there is a page `package.json.md`."""
        return not self.is_attachment or (self.is_wikilink and not self.is_embed)


def is_file_name(name: str) -> bool:
    """Whether `name` ends in the extension of a common file type other than Markdown."""
    return posixpath.splitext(name)[1][1:].lower() in _FILE_EXTENSIONS


def get_page_key(path: str) -> str:
    return re.sub(r"\.(?:md|mdx|markdown|html)$", "", path.casefold())


def get_relative_path(target: str, source: str) -> str:
    """The path of `target` relative to the directory of the page `source`."""
    return posixpath.relpath(f"/{target}", posixpath.dirname(f"/{source}"))


def find_links(text: str) -> Iterator[Link]:
    """Yields links in document order. A link precedes an image that is nested in it."""
    if "[" not in text:
        return
    masked_text = mask_display_math(text)
    for block in parse_blocks(text):
        yield from _find_links_in_span(masked_text, block.start, block.end) if block.kind != "code" else ()


def find_html_links(text: str) -> Iterator[Link]:
    """Yields a link for each URL attribute of an HTML tag. The link spans only the attribute's path."""
    for tag in _HTML_TAG.finditer(mask_code(text)) if "<" in text and _URL_ATTRIBUTE.search(text) else ():
        for attribute in _URL_ATTRIBUTE.finditer(text, *tag.span()):
            start, end = attribute.span(attribute.lastindex or 0)
            path_pattern = _SRCSET_PATH if attribute["name"].lower() == "srcset" else _URL_PATH
            for match in path_pattern.finditer(text[start:end]):
                span = start + match.start(1), start + match.end(1)
                is_embed = attribute["name"].lower() != "href"
                yield Link(*span, span, unquote(html.unescape(match[1])), "", False, is_embed, False)


def _find_links_in_span(text: str, start: int, end: int) -> Iterator[Link]:
    for match in _LINK.finditer(text, start, end):
        if group := next((name for name in ("name", "spaced", "path", "defined") if match[name] is not None), None):
            yield Link(
                *match.span(),
                target_span=match.span(group),
                target=match[group] if group == "name" else unquote(match[group]),
                label=match["label"] or match["text"] or match["reference"] or "",
                is_wikilink=group == "name",
                is_embed=match[0].startswith("!"),
                is_definition=group == "defined",
                anchor=match["fragment"] or re.sub(r"[^\w#-]", "", (match["part"] or "").lower().replace(" ", "-")),
            )
            if match["text"] and "](" in match["text"]:
                yield from _find_links_in_span(text, *match.span("text"))


def find_graph_links(text: str) -> list[Link]:
    """The links that become graph edges. A transcript has none, because its links are incidental, not curated."""
    if is_transcript(text):
        return []
    return [link for link in (*find_links(text), *find_html_links(text)) if link.is_local and link.can_target_page]


def replace_link_targets(text: str, get_new_target: Callable[[Link], str | None]) -> str:
    links = *find_links(text), *find_html_links(text)
    replacements = sorted(
        (*link.target_span, new_target) for link in links if (new_target := get_new_target(link)) is not None
    )
    return replace_spans(text, replacements)


def replace_links(text: str, rewrite_link: Callable[[Link], str | None]) -> str:
    replacements: list[tuple[int, int, str]] = []
    for link in find_links(text):
        if (not replacements or link.start >= replacements[-1][1]) and (new_text := rewrite_link(link)) is not None:
            replacements.append((link.start, link.end, new_text))
    return replace_spans(text, replacements)


def redact_label(label: str, names: Iterable[str], placeholder: str) -> str:
    """`label`, or `placeholder` if `label` is empty or shares a term with `names`, the names of a private page."""
    return label if label and set(extract_terms(label)).isdisjoint(extract_terms(" ".join(names))) else placeholder


def encode_link_path(path: str) -> str:
    """Percent-encodes `path` for a Markdown link. Letters of any script are not encoded."""
    return re.sub(r"[\s%#()<>\[\]?:\"']", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), path)


def format_link(label: str, target: str, source: str, anchor: str = "") -> str:
    return f"[{re.sub(r'[][]', '', label)}]({encode_link_path(get_relative_path(target, source))}{anchor})"
