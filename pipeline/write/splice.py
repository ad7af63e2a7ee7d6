"""Inserts or replaces text in a page, leaving all other bytes unchanged."""

import re

from pipeline.judge.syntax import has_unclosed_fence
from pipeline.markdown import fields
from pipeline.markdown.blocks import (
    Block,
    convert_line_endings,
    detect_line_ending,
    get_front_matter,
    parse_blocks,
    replace_spans,
)
from pipeline.markdown.sections import Section, find_sections, parse_sections
from pipeline.markdown.units import Unit, split_units
from pipeline.write.gates import WriteRefusedError

_CONTAINER_PREFIX = re.compile(r" *(?:>|[-*+] |\d+[.)] )")
_TOML_FRONT_MATTER = re.compile(r"\+\+\+\r?\n.*?\n\+\+\+\r?\n?", re.S)
_FENCED_FRONT_MATTER = re.compile(r"(?:```|~~~)\w*\n---\n")


def normalize_input(text: str) -> str:
    """Return `text` with LF line endings, and without a byte order mark or leading and trailing blank lines."""
    text = re.sub(r"\A\s*\n", "", convert_line_endings(text.removeprefix("\ufeff"), "\n")).rstrip()
    if _FENCED_FRONT_MATTER.match(text):
        raise WriteRefusedError("the front matter in `text` is inside a code fence; remove the fence")
    if any(map(_is_unclosed, split_units(text))):
        raise WriteRefusedError(
            "a code fence or comment in `text` is never closed, so it would extend over the rest of the page; close it"
        )
    return text


def _is_unclosed(unit: Unit) -> bool:
    return has_unclosed_fence(unit) or (unit.kind == "html" and unit.body.rfind("<!--") > unit.body.rfind("-->"))


def _find_unnested_headings(text: str) -> list[Block]:
    """Return the headings that are not inside a block quote or a list."""
    headings = (section.heading for section in parse_sections(text))
    return [heading for heading in headings if not _CONTAINER_PREFIX.match(text, heading.start)]


def get_opening_heading(text: str) -> Block | None:
    first_block = next((block for block in parse_blocks(text) if block.kind != "front_matter"), None)
    return first_block if first_block in _find_unnested_headings(text) else None


def strip_title(text: str, title: str) -> str:
    """Remove the opening heading of `text` if it has level 1 or equals `title`."""
    heading = get_opening_heading(text)
    return text[heading.end :] if heading and (heading.level == 1 or heading.title == title) else text


def build_new_page(title: str, text: str, section_name: str | None) -> str:
    front_matter, body = get_front_matter(f"{text}\n"), fields.get_body(f"{text}\n").strip("\n")
    if section_name:
        return append_text(f"{front_matter}# {title}\n", body, section_name)
    if get_opening_heading(body):
        return f"{front_matter}{shift_headings(body, 1)}\n"
    return (
        f"{front_matter}{body}\n"
        if fields.get_value(front_matter, "title")
        else f"{front_matter}# {title}\n\n{shift_headings(body, 2)}".rstrip() + "\n"
    )


def append_text(page: str, text: str, section_name: str | None) -> str:
    """Append `text` to the section `section_name`, before its subsections. A missing section is created."""
    _check_no_front_matter(text)
    if not section_name:
        return _insert_text(page, len(page), shift_headings(text, _get_main_section_level(page)))
    if section := find_section(page, section_name):
        text = shift_headings(strip_heading(text, section.heading.title), section.heading.level + 1)
        # New subsections are inserted after the existing ones.
        return _insert_text(page, section.end if get_opening_heading(text) else section.direct_content_end, text)
    parent_name, _, title = " ".join(section_name.lstrip("# ").split()).rpartition(" > ")
    parent = find_section(page, parent_name) if parent_name else None
    level = min(6, parent.heading.level + 1) if parent else _get_main_section_level(page)
    section_text = f"{'#' * level} {title}\n\n{shift_headings(strip_heading(text, title), level + 1)}"
    return _insert_text(page, parent.end if parent else len(page), section_text)


def replace_text(page: str, text: str, section_name: str | None) -> str:
    """Replace the section `section_name`, or the whole page if it is None.

    The existing front matter and subsections are preserved, unless `text` contains replacements for them.
    """
    line_ending = detect_line_ending(page)
    if not section_name:
        bom = "\ufeff" if page.startswith("\ufeff") else ""
        toml_match = _TOML_FRONT_MATTER.match(page, len(bom))
        if get_front_matter(text) or text.startswith("+++"):
            front_matter = ""
        else:
            front_matter = toml_match[0] if toml_match else get_front_matter(page)
        if front_matter.endswith("\n"):
            separator: str = re.findall(r"(?:[ \t]*\r?\n)*", page[len(bom + front_matter) :])[0]
        else:
            separator = line_ending if front_matter else ""
        return bom + front_matter + separator + convert_line_endings(f"{text}\n", line_ending)
    _check_no_front_matter(text)
    section = find_section(page, section_name)
    if not section:
        raise WriteRefusedError(
            f"there is no section {section_name!r} to replace; read the page's outline, or write without a hash"
        )
    if len(find_sections(page, section_name)) > 1:
        raise WriteRefusedError(
            f"several sections are named {section_name!r}; replace their parent section, or the whole page"
        )
    old_heading, new_heading = section.heading, get_opening_heading(text)
    if (
        new_heading
        and new_heading.level == old_heading.level
        and new_heading.title.casefold() != old_heading.title.casefold()
    ):
        heading_line = convert_line_endings(f"{text[: new_heading.end].rstrip()}\n", line_ending)
        page = page[: old_heading.start] + heading_line + page[old_heading.end :]
        section = next(candidate for candidate in parse_sections(page) if candidate.heading.start == old_heading.start)
    text = shift_headings(strip_heading(text, section.heading.title), section.heading.level + 1)
    old_text = page[section.heading.end : section.end if parse_sections(text) else section.direct_content_end]
    if not old_text.strip():
        return _insert_text(page, section.direct_content_end, text)
    start = section.heading.end + old_text.rfind("\n", 0, len(old_text) - len(old_text.lstrip())) + 1
    return page[:start] + convert_line_endings(text, line_ending) + page[section.heading.end + len(old_text.rstrip()) :]


def contains_text(page: str, text: str, section_name: str | None) -> bool:
    """Return whether the sentences of `text` occur consecutively in the section, or in `page` if none is named."""

    def join_unit_keys(markdown: str) -> str:
        return "\0".join(["", *(unit.key for unit in split_units(markdown) if unit.key), ""])

    section = find_section(page, section_name) if section_name else None
    existing_text = page[section.heading.start : section.end] if section else "" if section_name else page
    joined_keys = join_unit_keys(strip_heading(text, (section_name or "").rpartition(" > ")[2]))
    return joined_keys != "\0" and joined_keys in join_unit_keys(existing_text)


def find_section(page: str, name: str) -> Section | None:
    sections = find_sections(page, name)
    if len(heading_paths := list(dict.fromkeys(" > ".join(section.heading_path) for section in sections))) > 1:
        raise WriteRefusedError(
            f"several sections are named {name!r}; set `section` to {' or '.join(map(repr, heading_paths[:4]))}"
        )
    return next(iter(sections), None)


def shift_headings(text: str, level: int) -> str:
    """Shift the headings of `text` so that its minimum heading level is `level`."""
    headings = _find_unnested_headings(text)
    shift = level - min((heading.level for heading in headings), default=level)

    def format_heading(heading: Block) -> str:
        line, marker = text[heading.start : heading.end], "#" * min(6, heading.level + shift)
        is_atx = line.lstrip(" ").startswith("#")
        return re.sub("#+", marker, line, count=1) if is_atx else f"{marker} {heading.title}\n"

    replacements = ((heading.start, heading.end, format_heading(heading)) for heading in headings)
    return replace_spans(text, replacements).rstrip() if shift else text


def _get_main_section_level(page: str) -> int:
    """Return the minimum heading level in `page`, ignoring a leading level-1 heading, which is its title."""
    levels = [section.heading.level for section in parse_sections(page)]
    return min(levels[1:] if levels[:1] == [1] else levels, default=2)


def strip_heading(text: str, title: str) -> str:
    heading = get_opening_heading(text)
    return text[heading.end :].lstrip("\n") if heading and heading.title.casefold() == title.casefold() else text


def _check_no_front_matter(text: str) -> None:
    if fields.get_keys(text):
        raise WriteRefusedError(
            "front matter cannot be inserted into a page body; remove it from `text`, and set each field separately"
        )


def _insert_text(page: str, offset: int, text: str) -> str:
    """Insert `text` after the last block before `offset`. A list item or row extends a preceding list or table."""
    if not text:
        return page
    line_ending = detect_line_ending(page)
    previous_block = next((block for block in reversed(parse_blocks(page)) if block.end <= offset), None)
    if previous_block is None:
        return page + convert_line_endings(f"{text}\n", line_ending)
    previous_text, previous_kind = page[previous_block.start : previous_block.end], previous_block.kind
    if any(map(_is_unclosed, split_units(previous_text))):
        raise WriteRefusedError(
            "the page has a code fence or a comment that is never closed; replace that section to close it"
        )
    offset = previous_block.start + len(previous_text.rstrip("\r\n"))
    is_table_row = (
        previous_kind in ("row", "other")
        and page[previous_block.start] == text[0] == "|"
        and parse_blocks(text)[0].kind != "row"
    )
    is_continuation = is_table_row or (
        previous_kind in ("item", "step") and parse_blocks(text)[0].kind == previous_kind
    )
    suffix = page[offset:] or line_ending
    # Without a blank line, the new text would become the first line of a following setext heading.
    separator = line_ending if re.match(r"\r?\n[^\s#]", suffix) else ""
    insertion = convert_line_endings("\n" * (1 if is_continuation else 2) + text, line_ending)
    return page[:offset] + insertion + separator + suffix
