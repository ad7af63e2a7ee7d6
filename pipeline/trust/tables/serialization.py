"""Converts findings and page records to and from the JSON that the ledger stores."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from pipeline.judge.verdicts import EvidenceSentence
from pipeline.trust.records import Finding, PageRecord


def serialize_findings(findings: Iterable[Finding]) -> str:
    return json.dumps(list(map(asdict, findings)))


def parse_findings(findings_json: str) -> tuple[Finding, ...]:
    return tuple(
        Finding(**finding | {"evidence": tuple(EvidenceSentence(**sentence) for sentence in finding["evidence"])})
        for finding in json.loads(findings_json)
    )


def serialize_record(record: PageRecord) -> list[Any]:
    """The columns of `record` in the table `pages`."""
    return list((vars(record) | {"findings": serialize_findings(record.findings)}).values())


def parse_record(*columns: Any) -> PageRecord:
    *fields, findings_json = columns
    return PageRecord(*fields, findings=parse_findings(findings_json))  # type: ignore[misc]
