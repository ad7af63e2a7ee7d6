"""The undo stack. A step is one review command, with a row for each page that it changed."""

import json
from dataclasses import dataclass

from pipeline.results import LogAction
from pipeline.trust.records import PageRecord
from pipeline.trust.tables import QueryRunner
from pipeline.trust.tables.serialization import parse_record, serialize_record


@dataclass(frozen=True)
class PageReview:
    """`record` and `last_event_id` are from before the action, and `proposal_ids` are the proposals that it closed.

    A file hash is None if the file does not exist.
    """

    step_id: int
    path: str
    action: LogAction
    last_event_id: int
    record: PageRecord | None
    old_file_hash: str | None
    new_file_hash: str | None
    proposal_ids: list[str]


class ReviewStepTable:
    def __init__(self, run_query: QueryRunner) -> None:
        self._run_query = run_query

    def get_next_step_id(self) -> int:
        return int(self._run_query("SELECT coalesce(max(step_id), 0) + 1 FROM review_steps")[0][0])

    def save_review(self, review: PageReview) -> None:
        values = vars(review) | {
            "record": json.dumps(review.record and serialize_record(review.record)),
            "proposal_ids": json.dumps(review.proposal_ids),
        }
        self._run_query("INSERT INTO review_steps VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *values.values())

    def get_last_step(self, path: str | None) -> list[PageReview]:
        """The rows of the last step; with `path`, only the last row of that page."""
        rows = self._run_query(
            """WITH candidates AS (SELECT * FROM review_steps WHERE path = coalesce(?, path))
            SELECT * FROM candidates WHERE step_id = (SELECT max(step_id) FROM candidates) ORDER BY path""",
            path,
        )
        reviews = []
        for step_id, page_path, action, last_event_id, record_json, old_hash, new_hash, ids_json in rows:
            record = parse_record(*columns) if (columns := json.loads(record_json)) else None
            reviews.append(
                PageReview(step_id, page_path, action, last_event_id, record, old_hash, new_hash, json.loads(ids_json))
            )
        return reviews

    def delete_review(self, review: PageReview) -> None:
        self._run_query("DELETE FROM review_steps WHERE step_id = ? AND path = ?", review.step_id, review.path)

    def delete_all(self) -> None:
        self._run_query("DELETE FROM review_steps")
