"""Predicts the answers to test examples and measures the latency of each prediction."""

import time
from collections.abc import Callable
from functools import partial

import pandas as pd

from datagen.dataset import build_example_messages
from datagen.example import Example
from datagen.match import build_outcome_table
from pipeline.models.backend import Backend, OptionScorer
from pipeline.models.tasks import MAX_REPLY_TOKENS, TASKS, Reply, UnreadableReplyError
from pipeline.progress import create_progress_bar


def has_verdict(example: Example) -> bool:
    return bool(TASKS[example.task].options)


def predict_full_reply(backend: Backend, example: Example) -> Reply | None:
    task = TASKS[example.task]
    try:
        return task.parse_completion(backend.complete(build_example_messages(example), task.schema, MAX_REPLY_TOKENS))
    except UnreadableReplyError:
        return None


def predict_verdict(backend: OptionScorer, example: Example) -> Reply:
    task = TASKS[example.task]
    probabilities, _ = backend.score_options(build_example_messages(example), task.reply_prefix, task.options)
    return {task.answer_key: max(probabilities, key=probabilities.__getitem__)}


def predict_verdicts(backend: OptionScorer, examples: list[Example], title: str) -> pd.DataFrame:
    return _time_predictions(partial(predict_verdict, backend), examples, title)


def predict_full_replies(backend: Backend, examples: list[Example], title: str) -> pd.DataFrame:
    return _time_predictions(partial(predict_full_reply, backend), examples, title)


def _time_predictions(
    predict_reply: Callable[[Example], Reply | None], examples: list[Example], title: str
) -> pd.DataFrame:
    replies, durations = [], []
    with create_progress_bar(title, len(examples), "case") as progress_bar:
        for example in examples:
            start_time = time.perf_counter()
            replies.append(predict_reply(example))
            durations.append(round(time.perf_counter() - start_time, 4))
            progress_bar.update()
    return build_outcome_table(examples, replies).assign(id=[example.id for example in examples], seconds=durations)
