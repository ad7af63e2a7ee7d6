"""Real fact revisions from VitaminC (Schuster, Fisch and Barzilay, NAACL 2021; CC BY-SA 3.0)."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

_DATASET = "tals/vitaminc"
_TOKENIZATION_SPACE = re.compile(r" (?=[,.;:!?%)]|'s\b|n't\b)|(?<=[($]) ")


@dataclass(frozen=True)
class RevisionClaim:
    """`labels` maps each revision of one Wikipedia sentence to SUPPORTS, REFUTES or NOT ENOUGH INFO."""

    page: str
    claim: str
    labels: dict[str, str]


def load_revision_claims(file: Path | None = None) -> list[RevisionClaim]:
    """`file` is in the dataset's JSON Lines format. By default, the dataset's training split is downloaded."""
    from huggingface_hub import hf_hub_download

    labels_by_claim: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    with Path(file or hf_hub_download(_DATASET, "train.jsonl", repo_type="dataset")).open("rb") as lines:
        for row in map(json.loads, lines):
            if row["revision_type"] == "real":
                labels_by_claim[row["page"], _detokenize(row["claim"])][_detokenize(row["evidence"])] = row["label"]
    return [RevisionClaim(page, claim, labels) for (page, claim), labels in labels_by_claim.items()]


def _detokenize(text: str) -> str:
    return _TOKENIZATION_SPACE.sub("", text.replace("-LRB-", "(").replace("-RRB-", ")"))
