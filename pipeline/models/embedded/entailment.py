"""Textual entailment in a hundred languages, with the published NLI model and no adapter."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pipeline.models.embedded.onnx_model import OnnxModel, batch_by_length
from pipeline.models.embedded.output_cache import compute_cached
from pipeline.models.embedded.registry import ENTAILMENT, MAX_TOKENS
from pipeline.models.embedded.tokenizer import load_tokenizer

ENTAILS, NEUTRAL, CONTRADICTS = range(3)


class EntailmentModel:
    def __init__(self) -> None:
        self._model = OnnxModel(ENTAILMENT)
        self._tokenizer = load_tokenizer(self._model.tokenizer_file)

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """The log-probability of each class for each (premise, hypothesis).

        A premise is truncated to fit MAX_TOKENS. A hypothesis that is too long is scored as neutral.
        """
        encoded_pairs = [[self._tokenizer.encode(text) for text in pair] for pair in pairs]
        scorable_indices = [
            index for index, (_, hypothesis) in enumerate(encoded_pairs) if len(hypothesis) < MAX_TOKENS * 2 // 3
        ]
        start_id, separator_id = self._tokenizer.start_token_id, self._tokenizer.separator_token_id
        sequences = [
            [start_id, *premise[: MAX_TOKENS - 3 - len(hypothesis)], separator_id, *hypothesis, separator_id]
            for premise, hypothesis in (encoded_pairs[index] for index in scorable_indices)
        ]
        logits = np.tile(np.array([0, 12, 0], np.float32), (len(pairs), 1))
        pooler_weight, pooler_bias, classifier_weight, classifier_bias = self._model.head_weights
        for batch_indices in batch_by_length([len(sequence) for sequence in sequences]):
            batch = [sequences[index] for index in batch_indices]
            cls_states = self._model.run_batch(batch)[:, 0]
            pooled = np.einsum("bh,oh->bo", cls_states, pooler_weight)
            pooled += pooler_bias
            gelu = pooled / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (pooled + 0.044715 * pooled**3)))
            pair_indices = [scorable_indices[index] for index in batch_indices]
            logits[pair_indices] = np.einsum("bh,oh->bo", gelu, classifier_weight) + classifier_bias
        log_probabilities: np.ndarray = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return log_probabilities


@cache
def _get_entailment_model() -> EntailmentModel:
    return EntailmentModel()


def compute_entailment_log_odds(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """For each (premise, hypothesis), the log-odds that the premise entails the hypothesis."""
    scores = compute_cached(ENTAILMENT.directory.name, pairs, lambda batch: _get_entailment_model().score_pairs(batch))
    scores = scores.reshape(-1, 3)
    log_odds: np.ndarray = scores[:, ENTAILS] - np.logaddexp(scores[:, NEUTRAL], scores[:, CONTRADICTS])
    return log_odds
