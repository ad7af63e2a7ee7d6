"""The labelling job on Ray Data. Each worker creates a client, so `localhost` refers to the worker's node."""

import json
import logging
from collections.abc import Iterator

import ray

from configs import profile
from datagen.retrying_client import Requests, RetryingClient
from pipeline.errors import ModelError, PeripheralError


class _Worker:
    def __init__(self, settings: profile.LabellerSettings) -> None:
        self._client = RetryingClient(settings)

    def __call__(self, row: dict[str, str]) -> dict[str, str]:
        """Returns a ModelError in the `failure` column, because Ray would wrap a raised one in its traceback."""
        try:
            return {
                "key": row["key"],
                "reply": self._client.request_completion(*json.loads(row["request"])).text,
                "failure": "",
            }
        except ModelError as error:
            return {"key": row["key"], "reply": "", "failure": str(error)}


def request_replies_on_ray(
    requests: Requests, settings: profile.LabellerSettings, address: str
) -> Iterator[tuple[str, str]]:
    """`address` is a cluster address, `auto` for the cluster that this machine has joined, or `local` for a new one."""
    if not ray.is_initialized():
        dashboard_options = {"include_dashboard": False} if address == "local" else {}
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **dashboard_options)
        except ConnectionError, ValueError:
            raise PeripheralError(f"cannot connect to a Ray cluster at {address}") from None
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    rows = [{"key": key, "request": json.dumps(request)} for key, request in requests.items()]
    # One block per row, so that each label is cached as soon as it is generated.
    results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
        _Worker,
        fn_constructor_args=(settings,),
        compute=ray.data.ActorPoolStrategy(size=settings.concurrency),
        num_cpus=0.1,  # Workers are I/O-bound.
        scheduling_strategy="SPREAD",
    )
    for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
        for key, reply, failure in zip(batch["key"], batch["reply"], batch["failure"], strict=True):
            if failure:
                raise ModelError(str(failure))
            yield str(key), str(reply)
