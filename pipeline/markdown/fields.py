"""Reads and sets front matter fields line by line, because user-written front matter is often not valid YAML."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pipeline.errors import PeripheralError
from pipeline.markdown.blocks import convert_line_endings, detect_line_ending, get_front_matter

_KEY = re.compile(r"\w[\w .-]{0,80}")
_EOL = r"(?>\r\n?|\n)"
# A field continues over indented lines, list items and a closing bracket, and over comments between them.
_FIELD = re.compile(
    r"(?<![^\r\n])[\"']?(\w[^:\r\n\"']*?)[\"']?[ \t]*:([^\r\n]*"
    rf"(?:(?:{_EOL}[ \t]*(?:#[^\r\n]*)?(?={_EOL}))*+{_EOL}(?:[ \t]+[^\s#]|-(?!--)|\])[^\r\n]*)*)"
)
_QUOTED = r'"(?:[^"\\]|\\.)*"' + r"|'(?:[^']|'')*'"
_COMMENT = re.compile(rf"((?:^|(?<=[\[,-]))\s*(?:{_QUOTED}))|(?:[ \t]+|(?<=\n))#[^\r\n]*")
_FLOW_ITEM = re.compile(rf"\s*({_QUOTED}|[^,]+)")


def get_values(text: str, key: str) -> list[str]:
    """One value for a scalar and one per item for a list. `key` is case-insensitive and may occur more than once."""
    front_matter = get_front_matter(text)
    return [value for field in _find_fields(front_matter, key) for value in _parse_values(field[2]) if value]


def get_value(text: str, key: str) -> str:
    return next(iter(get_values(text, key)), "")


def get_keys(text: str) -> list[str]:
    return list(dict.fromkeys(field[1] for field in _FIELD.finditer(get_front_matter(text))))


def get_body(text: str) -> str:
    return text.removeprefix("\ufeff")[len(get_front_matter(text)) :]


def is_transcript(text: str) -> bool:
    return "transcript" in map(str.casefold, get_values(text, "type"))


def is_derived(text: str) -> bool:
    return "derived" in map(str.casefold, get_values(text, "origin"))


def set_field(text: str, key: str, yaml_value: str) -> str:
    """`yaml_value` is a single line of YAML. Only the lines of the field `key` change."""
    if not _KEY.fullmatch(key):
        raise PeripheralError(f"{key!r} is not a valid field name: use letters, digits, spaces, dots and hyphens")
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    front_matter = get_front_matter(text)
    line_ending = detect_line_ending(text)
    if not front_matter and text.startswith(f"{bom}+++"):
        raise PeripheralError("the page has TOML front matter; fields can be set only in YAML front matter")
    if not front_matter:
        return f"{bom}---{line_ending}{key}: {yaml_value}{line_ending}---{line_ending}{get_body(text)}"
    for field in reversed(existing_fields := list(_find_fields(front_matter, key))):
        comments = (match[0] for match in _COMMENT.finditer(field[2].partition("\n")[0]) if not match[1])
        start, end = field.span(2)
        front_matter = f"{front_matter[:start]} {yaml_value}{next(comments, '')}{front_matter[end:]}"
    if not existing_fields:
        fence_start = len(front_matter.rstrip()) - 3
        front_matter = f"{front_matter[:fence_start]}{key}: {yaml_value}{line_ending}{front_matter[fence_start:]}"
    return bom + front_matter + get_body(text)


def append_values(text: str, key: str, values: Sequence[str]) -> str:
    """Adds the `values` that the field `key` lacks. A block-style list gets one new line per value."""
    existing_values = get_values(text, key)
    field = next(_find_fields(get_front_matter(text), key), None)
    new_values = [value for value in dict.fromkeys(values) if value not in existing_values]
    if field and (item_prefix := re.search(r"[\r\n]([ \t]*- )", field[2])):
        offset = field.end() + text.startswith("\ufeff")
        new_lines = "".join(f"{detect_line_ending(text)}{item_prefix[1]}{quote_value(value)}" for value in new_values)
        return text[:offset] + new_lines + text[offset:]
    return set_field(text, key, quote_value([*existing_values, *new_values])) if new_values else text


def quote_value(value: str | list[str]) -> str:
    """Serializes `value` as JSON, which is also valid YAML."""
    return json.dumps(value, ensure_ascii=False)


def format_value(value: str) -> str:
    """`value` as YAML. A number, date or list keeps its type; a string is quoted only if YAML would misparse it."""
    import yaml

    with suppress(yaml.YAMLError, ValueError, RecursionError):
        parsed = yaml.safe_load(f"key: {value}")["key"] if value.isprintable() and " #" not in value else None
        if parsed == value or not (isinstance(parsed, str | dict | None) or "[[" in value.replace('"[[', "")):
            return value
    return quote_value(value)


def _find_fields(front_matter: str, key: str) -> Iterator[re.Match[str]]:
    if key.casefold() not in front_matter.casefold():
        return iter(())
    return (field for field in _FIELD.finditer(front_matter) if field[1].casefold() == key.casefold())


def _parse_values(yaml_value: str) -> list[str]:
    stripped = _COMMENT.sub(lambda match: match[1] or "", convert_line_endings(yaml_value, "\n")).strip()
    if stripped.startswith("- "):
        items = re.split(r"^[ \t]*- ", stripped, flags=re.M)
    elif stripped.startswith("[") and stripped.endswith("]") and not stripped.startswith("[["):
        items = _FLOW_ITEM.findall(stripped[1:-1])
    else:
        items = [re.sub(r"\A[>|][+-]?\s", "", stripped)]
    return [_unquote_value(" ".join(item.split())) for item in items]


def _unquote_value(item: str) -> str:
    if not re.fullmatch(_QUOTED, item):
        return item
    with suppress(ValueError):
        return str(json.loads(item))
    return item[1:-1].replace("''", "'")
