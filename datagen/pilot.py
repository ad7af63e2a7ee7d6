"""Checks a labeller on a small sample, which takes minutes, before the full run, which takes hours."""

import sys
import uuid

import pandas as pd

from configs import profile
from datagen.dataset import UNREADABLE, build_example_messages, sample_evenly
from datagen.example import Example
from datagen.labeller import Labeller
from datagen.match import build_outcome_table, compute_match_rates
from datagen.retrying_client import RetryingClient
from pipeline.errors import PeripheralError
from pipeline.models.backend import Message

_PADDING_WORD_COUNT = 40
# With fewer cases than this, a match rate is too noisy to abort a run.
_MIN_CASES = 4


def run_pilot(labeller: Labeller, examples: list[Example]) -> None:
    check_server(labeller.client, examples)
    sample = sample_evenly(examples, labeller.settings.pilot)
    table = build_outcome_table(sample, labeller.label_examples(sample, "Pilot"))
    if failure := _find_pilot_failure(table, labeller.settings):
        raise PeripheralError(
            f"the pilot failed: {failure}. `python -m datagen audit` shows the labeller's errors by category"
        )


def check_server(client: RetryingClient, examples: list[Example]) -> None:
    """Checks that padding a message increases the server's prompt token count.

    This detects truncated or dropped messages without relying on the model to follow instructions.
    """
    longest = max(examples, key=lambda example: len(example.prompt))
    shortest = min(examples, key=lambda example: len(example.prompt))

    def count_prompt_tokens(example: Example, padded_role: str = "") -> int:
        padding = " and" * _PADDING_WORD_COUNT
        messages = [
            Message(
                role=message["role"], content=message["content"] + (padding if message["role"] == padded_role else "")
            )
            for message in build_example_messages(example)
        ]
        # Some servers exclude cached tokens from the count. A random numeric prefix prevents cache hits.
        messages[0]["content"] = f"{uuid.uuid4().int % 9000 + 1000} {messages[0]['content']}"
        return client.request_completion(example.task, messages, max_tokens=1).prompt_tokens

    unpadded_count = count_prompt_tokens(shortest)
    if not unpadded_count:
        print("The server reports no token counts, so its handling of prompts is unchecked", file=sys.stderr)
    elif count_prompt_tokens(longest, "user") - count_prompt_tokens(longest) < _PADDING_WORD_COUNT / 2:
        raise PeripheralError("the server truncates the longest prompt; load the labeller with a larger context")
    elif count_prompt_tokens(shortest, "system") - unpadded_count < _PADDING_WORD_COUNT / 2:
        raise PeripheralError(
            "the server overrides or drops the system prompt; clear the one in its preset or template"
        )


def _find_pilot_failure(table: pd.DataFrame, settings: profile.LabellerSettings) -> str | None:
    for task, rows in table.groupby("task"):
        match_rate = (rows["known"] == rows["given"]).mean()
        unreadable_rate = (rows["given"] == UNREADABLE).mean()
        if unreadable_rate > 1 - settings.min_match:
            return f"{unreadable_rate:.0%} of the {task} replies are unreadable; the model may exceed thinking_tokens"
        for expected_answer, (case_count, answer_match_rate) in compute_match_rates(rows, "known").iterrows():
            if case_count >= _MIN_CASES and answer_match_rate < settings.min_answer_match:
                most_common_answer = rows.loc[rows["known"] == expected_answer, "given"].mode()[0]
                return (
                    f"the labeller is one-sided on {task}: it matches {answer_match_rate:.0%} of {case_count:.0f} "
                    f"'{expected_answer}' examples (min_answer_match is {settings.min_answer_match:.0%}) "
                    f"and mostly answers '{most_common_answer}'"
                )
        if len(rows) >= _MIN_CASES and match_rate < settings.min_match:
            return (
                f"the labeller matches {match_rate:.0%} of {len(rows)} known {task} answers, "
                f"below {settings.min_match:.0%}"
            )
    return None
