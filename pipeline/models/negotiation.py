"""Finds the form of each optional request field that a server accepts, since that differs by server and model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.models.http_client import HttpClient, ServerError

_REJECTION_STATUSES = (400, 422)


@dataclass(frozen=True)
class FieldVariants:
    """Alternative request fields in order of preference. `error_pattern` matches an error that rejects one of them."""

    error_pattern: str
    variants: Sequence[Mapping[str, Any]]


class FieldNegotiator:
    """Only an error that names a field rules out its variant, so a transient failure changes no later request."""

    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._accepted_indices: dict[str, int] = {}

    def request_json(self, path: str, body: Mapping[str, Any], fields: Mapping[str, FieldVariants]) -> Any:
        """POST `body` with one variant of each of `fields`. The accepted variant is remembered by its key."""
        indices = {key: self._accepted_indices.get(key, 0) for key in fields}
        while True:
            variants = [fields[key].variants[index] for key, index in indices.items()]
            try:
                response = self._client.request_json(path, {**body, **_merge_variants(variants)})
            except ServerError as error:
                remaining_fields = {key: field for key, field in fields.items() if field.variants[indices[key] + 1 :]}
                if not (rejected_key := _find_rejected_field(error, remaining_fields)):
                    raise
                indices[rejected_key] += 1
            else:
                self._accepted_indices |= indices
                return response


def _merge_variants(variants: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for variant in variants for name, value in variant.items()}


def _find_rejected_field(error: ServerError, fields: Mapping[str, FieldVariants]) -> str | None:
    """The key of the field that `error` names first."""
    # llama-cpp-python's server reports a request that fails validation with status 500.
    is_validation_error = error.status == 500 and re.search("validation error|literal_error", error.body)
    if error.is_usage_limit or not (error.status in _REJECTION_STATUSES or is_validation_error):
        return None
    matches = ((re.search(field.error_pattern, error.body, re.I), key) for key, field in fields.items())
    return min(((match.start(), key) for match, key in matches if match), default=(0, None))[1]
