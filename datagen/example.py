"""One row of a dataset."""

from dataclasses import dataclass

from pipeline.models.tasks import Reply


@dataclass(frozen=True)
class Example:
    """`reply` is the expected answer. Rows with the same `kb` and `path` are assigned to the same split.

    `licence` is an SPDX identifier, or `NOASSERTION` for a user-supplied base.
    """

    id: str
    task: str
    category: str
    kb: str
    path: str
    licence: str
    prompt: str
    reply: Reply
