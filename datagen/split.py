"""Train, validation and test sets that share no page."""

from collections import Counter

from configs.profile import DataSettings
from configs.run import compute_fingerprint
from datagen.dataset import SPLITS, get_page_id, group_by
from datagen.example import Example
from pipeline.errors import PeripheralError


def split_by_page(examples: list[Example], settings: DataSettings, seed: int) -> dict[str, list[Example]]:
    """Pages are assigned in the order of their hashed ids, so that editing one moves few others to another split."""
    pages = group_by(examples, get_page_id)
    if len(pages) < len(SPLITS):
        raise PeripheralError(
            f"only {len(pages)} pages produced examples; a split by page requires at least {len(SPLITS)}"
        )
    unassigned = [pages[page_id] for page_id in sorted(pages, key=lambda page_id: compute_fingerprint(seed, page_id))]
    task_counts = Counter(example.task for example in examples)
    splits: dict[str, list[Example]] = {}
    held_out_splits = ("test", settings.test_share, 2), ("validation", settings.validation_share, 1)
    for name, fraction, reserved_page_count in held_out_splits:
        held_out = splits[name] = []
        for task, task_count in task_counts.most_common()[::-1]:
            for page_examples in [rows for rows in unassigned if _count_task_examples(rows, task)]:
                if (
                    _count_task_examples(held_out, task) >= fraction * task_count
                    or len(unassigned) == reserved_page_count
                ):
                    break
                held_out += page_examples
                unassigned.remove(page_examples)
    splits["train"] = [example for page_examples in unassigned for example in page_examples]
    if missing_tasks := [task for task in task_counts if not _count_task_examples(splits["train"], task)]:
        raise PeripheralError(f"too few pages: the train split has no {missing_tasks[0]} examples")
    return {name: splits[name] for name in SPLITS}


def _count_task_examples(examples: list[Example], task: str) -> int:
    return sum(example.task == task for example in examples)
