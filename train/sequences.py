"""Tokenizes examples, restricts the loss to the reply, and groups rows of similar length into batches."""

import json
import random
from collections import Counter
from dataclasses import dataclass
from typing import Any

from configs.profile import TrainingSettings
from datagen.dataset import build_example_messages
from datagen.example import Example
from pipeline.errors import PeripheralError
from pipeline.models.huggingface import build_chat_format
from pipeline.models.local import count_common_prefix
from pipeline.models.tasks import TASKS

IGNORE_INDEX = -100
# Rows are sorted by length within pools of this many batches, which limits padding and keeps the order random.
_BATCHES_PER_POOL = 32

Row = dict[str, list[int]]


@dataclass(frozen=True)
class TokenizedExample:
    task: str
    tokens: list[int]
    reply_start: int
    answer_slice: slice
    """The range of `tokens` that contains the verdict, the decision or the list of files."""

    def build_row(self, is_full_reply: bool) -> Row:
        if is_full_reply:
            start, stop = self.reply_start, len(self.tokens)
        else:
            start, stop = self.answer_slice.start, self.answer_slice.stop
        return {"input_ids": self.tokens[:stop], "labels": [IGNORE_INDEX] * start + self.tokens[start:stop]}


def tokenize_examples(examples: list[Example], tokenizer: Any) -> list[TokenizedExample]:
    """Uses the same chat format as inference, so Qwen3's empty think block is part of the prompt."""
    chat_format = build_chat_format(tokenizer)
    sequences = []
    for example in examples:
        task = TASKS[example.task]
        prompt = chat_format.render_prompt(build_example_messages(example))
        through_answer = json.dumps({task.answer_key: example.reply[task.answer_key]}, ensure_ascii=False)[:-1] + ","
        before_answer = task.reply_prefix if task.options else task.reply_prefix.removesuffix(' "')
        full_reply = chat_format.escaper.escape_text(task.format_reply(example.reply)) + chat_format.eos_token
        # Tokenized separately, as in inference: concatenation can change the tokens at the prompt/reply boundary.
        texts = [prompt, full_reply, before_answer, chat_format.escaper.escape_text(through_answer.removesuffix('",'))]
        prompt_tokens, reply_tokens, *prefixes = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        answer_slice = slice(*(len(prompt_tokens) + count_common_prefix([reply_tokens, prefix]) for prefix in prefixes))
        sequences.append(TokenizedExample(task.name, prompt_tokens + reply_tokens, len(prompt_tokens), answer_slice))
    return sequences


def filter_by_length(
    sequences: list[TokenizedExample], max_tokens: int
) -> tuple[list[TokenizedExample], dict[str, int]]:
    """Returns the sequences of at most `max_tokens` tokens, and the number of excluded sequences per task.

    Longer sequences are not truncated, because that would remove the answer.
    """
    retained = [sequence for sequence in sequences if len(sequence.tokens) <= max_tokens]
    excluded_counts = Counter(sequence.task for sequence in sequences) - Counter(sequence.task for sequence in retained)
    if empty_tasks := set(excluded_counts) - {sequence.task for sequence in retained}:
        raise PeripheralError(
            f"every {min(empty_tasks)} example exceeds {max_tokens} tokens; raise training.max_tokens"
        )
    return retained, dict(excluded_counts)


def build_training_rows(sequences: list[TokenizedExample], settings: TrainingSettings, seed: int) -> list[Row]:
    """Returns the rows of all epochs in training order.

    The trainer's length grouping is unsuitable: it sorts batches by length, and length correlates with category.
    """
    rng = random.Random(seed)
    batch_size = settings.batch_size
    rows: list[Row] = []
    for _ in range(settings.epochs):
        shuffled = rng.sample(sequences, len(sequences))
        epoch_rows = [
            sequence.build_row(is_full_reply=rng.random() < settings.full_reply_share) for sequence in shuffled
        ]
        # An incomplete batch would shift the boundaries of all later batches.
        epoch_rows += rng.choices(epoch_rows, k=-len(epoch_rows) % batch_size)
        pools = [
            sorted(pool, key=lambda row: len(row["input_ids"]))
            for pool in _split_rows(epoch_rows, batch_size * _BATCHES_PER_POOL)
        ]
        batches = [batch for pool in pools for batch in _split_rows(pool, batch_size)]
        rows += [row for batch in rng.sample(batches, len(batches)) for row in batch]
    return rows


def _split_rows(rows: list[Row], chunk_size: int) -> list[list[Row]]:
    return [rows[start : start + chunk_size] for start in range(0, len(rows), chunk_size)]
