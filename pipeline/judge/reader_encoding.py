"""Encodes a ReaderInput as token IDs and tags, for both training and inference."""

import numpy as np

from pipeline.judge.reader_inputs import MarkedText, ReaderInput
from pipeline.models.embedded.tokenizer import OffsetTokenizer

# Each token is tagged with its role, and the tag's embedding is added to the token's embedding. Padding has tag 0.
CONTEXT, OLD, REMOVED, NEW, INSERTED = range(1, 6)
_MAX_TEXT_TOKENS = 96
_MAX_CONTEXT_TOKENS = 88
_TARGET_SEQUENCE_TOKENS = 150
_OLD_MARGIN_TOKENS = 6


def encode_reader_input(
    tokenizer: OffsetTokenizer, reader_input: ReaderInput, is_compact: bool
) -> tuple[list[int], list[int]]:
    """A compact encoding omits most of the unchanged old text, which the new text repeats, and marks line ends."""
    old = _encode_marked_text(tokenizer, reader_input.old, OLD, REMOVED)
    new = _encode_marked_text(tokenizer, reader_input.new, NEW, INSERTED)
    if is_compact:
        removed_indices = [index for index, (_, tag) in enumerate(old) if tag == REMOVED] or [len(old)]
        old = old[max(0, removed_indices[0] - _OLD_MARGIN_TOKENS) : removed_indices[-1] + 1 + _OLD_MARGIN_TOKENS]
    context_budget = min(_MAX_CONTEXT_TOKENS, max(24, _TARGET_SEQUENCE_TOKENS - len(old) - len(new)))
    lines = [tokenizer.encode(line + "¶" * is_compact) for line in reader_input.context.splitlines()]
    # The longest line is truncated first, so that every evidence sentence stays in the input.
    while sum(map(len, lines)) > context_budget:
        max(reversed(lines), key=len).pop(-1 - is_compact)
    context = [(token_id, CONTEXT) for line in lines for token_id in line]
    start_id, separator_id = tokenizer.start_token_id, tokenizer.separator_token_id
    tagged_tokens = [(start_id, CONTEXT), *context, *old, (separator_id, OLD), *new, (separator_id, NEW)]
    return [token_id for token_id, _ in tagged_tokens], [tag for _, tag in tagged_tokens]


def _encode_marked_text(
    tokenizer: OffsetTokenizer, marked_text: MarkedText, unchanged_tag: int, changed_tag: int
) -> list[tuple[int, int]]:
    text, spans = marked_text
    token_ids, offsets = tokenizer.encode_with_offsets(text.replace("\n", "¶"))
    tags = [
        changed_tag if any(start < max(right, left + 1) and end > left for left, right in spans) else unchanged_tag
        for start, end in offsets
    ]
    first_changed_index = tags.index(changed_tag) if changed_tag in tags else len(tags)
    start = max(0, min(first_changed_index - 12, len(tags) - _MAX_TEXT_TOKENS))
    return list(zip(token_ids, tags, strict=True))[start : start + _MAX_TEXT_TOKENS]


def build_pooling_weights(tags: np.ndarray) -> np.ndarray:
    """Weights of shape (batch, 3, tokens) that select the first token and average the REMOVED and INSERTED tokens."""
    is_first_token = np.broadcast_to(np.arange(tags.shape[1]) == 0, tags.shape)
    masks = np.stack([is_first_token, tags == REMOVED, tags == INSERTED], axis=1)
    weights: np.ndarray = (masks / np.maximum(1, masks.sum(axis=2, keepdims=True))).astype(np.float32)
    return weights
