"""The allow-list of licences under which a source may be included in a published dataset."""

# Permissive and attribution-only licences. Non-commercial, share-alike and unknown ones are scored but never exported.
EXPORTABLE_LICENSES = frozenset(
    {"MIT", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "CC0-1.0", "CC-BY-3.0", "CC-BY-4.0"}
)


def is_exportable(spdx_expression: str) -> bool:
    """`OR` requires one allowed licence, and `AND` requires all. Any other expression is rejected."""
    alternatives = [] if "(" in spdx_expression else spdx_expression.split(" OR ")
    return any(
        all(license_id.strip() in EXPORTABLE_LICENSES for license_id in alternative.split(" AND "))
        for alternative in alternatives
    )
