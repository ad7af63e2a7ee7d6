"""Rewrites a reply schema for servers that accept only a subset of JSON Schema."""

import json
from typing import Any

_BOUND_KEYWORDS = ("maxLength", "minLength", "maxItems", "minimum", "maximum")


def move_bounds_to_descriptions(schema: dict[str, Any]) -> Any:
    def move_bounds(subschema: dict[str, Any]) -> dict[str, Any]:
        keywords = [keyword for keyword in _BOUND_KEYWORDS if keyword in subschema]
        bounds = ", ".join(f"{keyword}: {subschema.pop(keyword)}" for keyword in keywords)
        return subschema | {"description": bounds} if bounds else subschema

    return json.loads(json.dumps(schema), object_hook=move_bounds)


def limit_string_lengths(schema: dict[str, Any], max_length: int) -> Any:
    def clamp_max_length(subschema: dict[str, Any]) -> dict[str, Any]:
        if "maxLength" not in subschema:
            return subschema
        return subschema | {"maxLength": min(subschema["maxLength"], max_length)}

    return json.loads(json.dumps(schema), object_hook=clamp_max_length)


def expand_type_lists(schema: dict[str, Any]) -> Any:
    """Replaces each list of types with `anyOf`. LM Studio's MLX engine rejects a list."""

    def expand_types(subschema: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(types := subschema.get("type"), list):
            return subschema
        return {"anyOf": [{"type": name} if name == "null" else subschema | {"type": name} for name in types]}

    return json.loads(json.dumps(schema), object_hook=expand_types)
