"""Reads, writes and samples JSON Lines datasets, and defines when a reply to an example is correct."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain, zip_longest
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from datagen.example import Example
from pipeline.errors import PeripheralError
from pipeline.models.backend import Message
from pipeline.models.tasks import TASKS, Reply
from pipeline.storage.files import write_atomically

SPLITS = ("train", "validation", "test")
UNREADABLE = "unreadable"

_EXAMPLE_ADAPTER = TypeAdapter(Example)


def write_split(directory: Path, split: str, examples: Iterable[Example]) -> Path:
    file = directory / f"{split}.jsonl"
    write_atomically(file, b"".join(_EXAMPLE_ADAPTER.dump_json(example) + b"\n" for example in examples))
    return file


def read_split(directory: Path, split: str) -> list[Example]:
    file = directory / f"{split}.jsonl"
    try:
        return [_EXAMPLE_ADAPTER.validate_json(line) for line in file.read_bytes().splitlines()]
    except ValidationError:
        raise PeripheralError(f"{file} contains an invalid example; delete it and run `make datagen`") from None


def build_example_messages(example: Example) -> list[Message]:
    return TASKS[example.task].build_messages(example.prompt)


def get_expected_answer(example: Example) -> str:
    return get_predicted_answer(example, example.reply)


def get_predicted_answer(example: Example, reply: Reply | None) -> str:
    """`reply` is correct if the result equals the expected answer. Routing is scored on the first selected file."""
    if reply is None:
        return UNREADABLE
    answer_key = TASKS[example.task].answer_key
    if isinstance(reply[answer_key], str):
        return str(reply[answer_key])
    if not reply[answer_key]:
        return "no file"
    return "right file" if reply[answer_key][0] in example.reply[answer_key] else "wrong file"


def get_stratum(example: Example) -> tuple[str, str, str]:
    """The key that a dataset is balanced over: task, category and expected answer."""
    return example.task, example.category, get_expected_answer(example)


def get_page_id(example: Example) -> str:
    return f"{example.kb}/{example.path}"


def group_by[Row, Key: Hashable](rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def sample_per_task(examples: Iterable[Example], max_count: int) -> list[Example]:
    """A random sample of at most `max_count` examples per task, grouped by task to keep the prompt prefix cached."""
    task_groups = group_by(examples, lambda example: example.task).values()
    return [example for rows in task_groups for example in random.Random(0).sample(rows, min(max_count, len(rows)))]


def sample_evenly(examples: Iterable[Example], max_count: int) -> list[Example]:
    """Samples round-robin over (task, answer) pairs, and within each pair round-robin over categories."""
    answer_groups = group_by(examples, lambda example: (example.task, get_expected_answer(example))).values()
    interleaved_groups = (_interleave_groups(group_by(rows, get_stratum).values()) for rows in answer_groups)
    return _interleave_groups(interleaved_groups)[:max_count]


def _interleave_groups(groups: Iterable[list[Example]]) -> list[Example]:
    return [example for example in chain.from_iterable(zip_longest(*groups)) if example]
