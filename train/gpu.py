"""GPU memory management. The labeller and the trainer do not fit in the memory of one GPU together."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pipeline.errors import ModelError, PeripheralError
from pipeline.models.loader import open_backend
from pipeline.models.server import ServerBackend
from pipeline.models.spec import parse_model

_UNLOAD_TIMEOUT_SECONDS = 30


def get_free_gpu_gib() -> float | None:
    import torch

    if not torch.cuda.is_available():
        return None
    return torch.cuda.mem_get_info(int(os.environ.get("LOCAL_RANK", 0)))[0] / 2**30


def limit_gpu_memory(limit_gib: float) -> None:
    """Makes this process behave as on a GPU with `limit_gib` of memory."""
    import torch

    total_bytes = torch.cuda.mem_get_info()[1]
    limit_bytes = min(int(limit_gib * 2**30), total_bytes)
    torch.cuda.set_per_process_memory_fraction(limit_bytes / total_bytes)
    # Unsloth sizes its buffers from `mem_get_info`, which ignores the allocator's limit.
    torch.cuda.mem_get_info = lambda device=None: (limit_bytes - torch.cuda.memory_reserved(), limit_bytes)


@contextmanager
def translate_out_of_memory() -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise PeripheralError(
            "the GPU ran out of memory; halve training.batch_size and double training.accumulation"
        ) from None


def free_gpu_memory(
    required_gib: float, labeller_model: str | None, get_free_gib: Callable[[], float | None] = get_free_gpu_gib
) -> None:
    """Unloads `labeller_model` if less than `required_gib` is free, and raises an error if that is not enough."""
    if not required_gib:
        return
    free_gib = get_free_gib()
    if free_gib is None:
        raise PeripheralError(
            f"this profile needs a CUDA GPU with {required_gib:g} GiB free; PROFILE=cpu runs without a GPU"
        )
    if free_gib < required_gib and labeller_model and _unload_labeller(labeller_model):
        print("Asked the labeller's server to unload it", file=sys.stderr)
        deadline = time.monotonic() + _UNLOAD_TIMEOUT_SECONDS
        while (free_gib := get_free_gib() or 0.0) < required_gib and time.monotonic() < deadline:
            time.sleep(1)
    if free_gib < required_gib:
        raise PeripheralError(
            f"the GPU has {free_gib:.1f} GiB free and training needs {required_gib:g} GiB: stop the labeller's server "
            "or any other process that uses the GPU, and run the same command again; the labels are cached"
        )


def _unload_labeller(labeller_model: str) -> bool:
    """Unloads from a local server only: a remote server uses no local GPU memory and may have other clients."""
    try:
        backend = open_backend(parse_model(labeller_model), _UNLOAD_TIMEOUT_SECONDS)
        return isinstance(backend, ServerBackend) and backend.client.is_local and backend.unload_model()
    except ModelError:
        return False
