"""Runs a converted model with ONNX Runtime."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.models.embedded.registry import PinnedModel, build_unreadable_model_error

_MAX_BATCH_TOKENS = 768

# Two conversions of one model share a tokenizer, which takes half a second to load.
_tokenizer_files_by_revision: dict[str, str] = {}


class OnnxModel:
    """A converted model. Its token embeddings are memory-mapped, so only the rows in use are read from disk."""

    def __init__(self, model: PinnedModel) -> None:
        import onnxruntime

        directory = model.ensure_converted()
        self.tokenizer_file = _tokenizer_files_by_revision.setdefault(
            model.revision, str(directory / model.tokenizer_file_name)
        )
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False
        options.log_severity_level = 4
        # Spin-waiting threads make inference several times slower on a machine under load.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if hasattr(os, "sched_getaffinity"):
            options.intra_op_num_threads = min(8, len(os.sched_getaffinity(0)))
        onnxruntime.disable_telemetry_events()
        try:
            self._session = onnxruntime.InferenceSession(directory / "graph.onnx", options, ["CPUExecutionProvider"])
            self._embeddings = np.load(directory / "vectors.npy", mmap_mode="r")
            self._scales = np.load(directory / "scales.npy", mmap_mode="r")
            self.head_weights = [np.load(directory / f"{name}.npy") for name in model.head]
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise build_unreadable_model_error(directory) from error
        self._takes_lengths = "lengths" in {graph_input.name for graph_input in self._session.get_inputs()}

    def run_batch(self, sequences: Sequence[Sequence[int]], embedding_offsets: np.ndarray | int = 0) -> np.ndarray:
        """`embedding_offsets` is added to the token embeddings."""
        token_ids, lengths = pad_rows(sequences, np.int64), np.array(list(map(len, sequences)), np.int32)
        inputs = {"vectors": self._embeddings[token_ids] * self._scales[token_ids][..., None] + embedding_offsets}
        if self._takes_lengths:
            inputs["lengths"] = lengths
        else:
            is_padding = np.arange(token_ids.shape[1]) >= lengths[:, None, None, None]
            inputs["padding"] = is_padding * np.float32(-1e9)
        output: np.ndarray = self._session.run(None, inputs)[0]
        return output


def pad_rows(rows: Sequence[Sequence[float]], dtype: type) -> np.ndarray:
    matrix: np.ndarray = np.zeros((len(rows), max(map(len, rows))), dtype)
    for padded_row, row in zip(matrix, rows, strict=True):
        padded_row[: len(row)] = row
    return matrix


def batch_by_length(lengths: Sequence[int], max_tokens: int = _MAX_BATCH_TOKENS) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, grouped by similar length to minimize padding."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index]
        if batch and (length * (len(batch) + 1) > max_tokens or length > 1.25 * lengths[batch[0]] + 8):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
