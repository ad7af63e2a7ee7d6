"""Downloads a pinned model and converts it to ONNX."""

import json
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.models.embedded import architectures
from pipeline.models.embedded.graph_builder import quantize_rows
from pipeline.models.embedded.registry import PinnedModel

_ROWS_PER_CHUNK = 8192


def download_model(model: PinnedModel) -> Path:
    from huggingface_hub import hf_hub_download

    file_names = "config.json", model.tokenizer_file_name, "model.safetensors"
    paths = [hf_hub_download(model.repository, file_name, revision=model.revision) for file_name in file_names]
    return Path(paths[0]).parent


def _convert_model(model: PinnedModel) -> None:
    from safetensors import safe_open
    from safetensors.numpy import load_file

    source_directory = download_model(model)
    config = json.loads((source_directory / "config.json").read_bytes())
    graph_builders: dict[str, Callable[..., bytes]] = {
        "xlm-roberta": partial(architectures.build_roberta_graph, output_all_tokens=bool(model.adapter)),
        "deberta-v2": architectures.build_deberta_graph,
    }
    adapter = load_file(model.adapter) if model.adapter else {}
    with (
        # numpy can read the bfloat16 weights because importing onnx has registered that dtype.
        safe_open(source_directory / "model.safetensors", "numpy") as checkpoint,
        tempfile.TemporaryDirectory(dir=model.directory.parent) as temporary_directory,
    ):

        def load_tensor(name: str) -> np.ndarray:
            tensor: np.ndarray = checkpoint.get_tensor(name).astype(np.float32)
            if f"{name}.up" in adapter:
                tensor += adapter[f"{name}.up"].astype(np.float32) @ adapter[f"{name}.down"].astype(np.float32)
            return tensor

        staging_directory = Path(temporary_directory) / "model"
        staging_directory.mkdir()
        (staging_directory / "graph.onnx").write_bytes(graph_builders[config["model_type"]](load_tensor, config))
        embeddings = checkpoint.get_slice(model.embedding_tensor)
        row_count = embeddings.get_shape()[0]
        quantized_embeddings = np.lib.format.open_memmap(
            staging_directory / "vectors.npy", "w+", np.int8, tuple(embeddings.get_shape())
        )
        scales = np.empty(row_count, np.float32)
        for start in range(0, row_count, _ROWS_PER_CHUNK):
            rows = slice(start, min(row_count, start + _ROWS_PER_CHUNK))
            quantized_embeddings[rows], scales[rows] = quantize_rows(embeddings[rows].astype(np.float32))
        del quantized_embeddings
        np.save(staging_directory / "scales.npy", scales)
        for name in model.head:
            np.save(staging_directory / f"{name}.npy", load_tensor(name))
        shutil.copyfile(source_directory / model.tokenizer_file_name, staging_directory / model.tokenizer_file_name)
        staging_directory.rename(model.directory)


if __name__ == "__main__":
    try:
        _convert_model(pickle.load(sys.stdin.buffer))
    except Exception as error:  # The parent process reports it as a one-line ModelError.
        print(error)
        sys.exit(1)
