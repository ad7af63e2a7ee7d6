"""Requests a model's reply to each example, with concurrency, retries and a persistent cache."""

import sqlite3
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path

from configs import profile
from configs.run import compute_fingerprint
from datagen.example import Example
from datagen.retrying_client import Requests, RetryingClient
from pipeline.errors import ModelError
from pipeline.models.tasks import TASKS, Reply, UnreadableReplyError
from pipeline.progress import create_progress_bar


class Labeller:
    """Each reply is committed to the cache as it arrives, so a killed run loses only requests in flight."""

    def __init__(self, settings: profile.LabellerSettings, cache_file: Path, ray_address: str | None = None) -> None:
        self.settings = settings
        self.client = RetryingClient(settings)
        self._cache_file = cache_file
        self._ray_address = ray_address

    def label_examples(
        self, examples: list[Example], title: str, prompt_variant: Mapping[str, str] = {}
    ) -> list[Reply | None]:
        """One reply per example, or None if it cannot be parsed. `prompt_variant` overrides instructions by task."""
        requests, keys = {}, []
        for example in examples:
            task = TASKS[example.task]
            messages = task.build_messages(example.prompt)
            messages[0]["content"] = prompt_variant.get(task.name, task.instructions)
            keys.append(compute_fingerprint(self.settings.model, self.settings.thinking_tokens, task.schema, messages))
            requests[keys[-1]] = (task.name, messages)
        with closing(self._connect()) as connection:
            replies = dict(connection.execute("SELECT key, reply FROM labels"))
        # An unreadable reply may have a transient cause, so it is requested again.
        readable_keys = {
            key for example, key in zip(examples, keys, strict=True) if _parse_reply(example, replies.get(key, ""))
        }
        uncached_requests = {key: request for key, request in requests.items() if key not in readable_keys}
        if self._ray_address and uncached_requests:
            reply_stream = self._request_on_ray(uncached_requests)
        else:
            reply_stream = self._request_on_threads(uncached_requests)
        try:
            with create_progress_bar(title, len(uncached_requests), "label") as progress_bar, closing(reply_stream):
                for key, reply in reply_stream:
                    replies[key] = reply
                    progress_bar.update()
        except ModelError as error:
            raise ModelError(f"{error}. Completed labels are cached: rerun the command to resume") from error
        return [_parse_reply(example, replies[key]) for example, key in zip(examples, keys, strict=True)]

    def _request_on_threads(self, requests: Requests) -> Generator[tuple[str, str]]:
        def request_reply(key: str) -> tuple[str, str]:
            return self._cache_reply(key, self.client.request_completion(*requests[key]).text)

        pool = ThreadPoolExecutor(self.settings.concurrency)
        try:
            # Grouped by task, so that the instructions stay in the server's prefix cache.
            keys = sorted(requests, key=lambda key: requests[key][0])
            for future in as_completed([pool.submit(request_reply, key) for key in keys]):
                yield future.result()
        finally:
            self.client.stop_event.set()
            pool.shutdown(cancel_futures=True)
            self.client.stop_event.clear()

    def _request_on_ray(self, requests: Requests) -> Generator[tuple[str, str]]:
        from datagen.ray_job import request_replies_on_ray

        for key, reply in request_replies_on_ray(requests, self.settings, str(self._ray_address)):
            yield self._cache_reply(key, reply)

    def _cache_reply(self, key: str, reply: str) -> tuple[str, str]:
        reply = reply.encode(errors="replace").decode()
        with closing(self._connect()) as connection:
            connection.execute("INSERT OR REPLACE INTO labels VALUES (?, ?)", (key, reply))
        return key, reply

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._cache_file, timeout=60, isolation_level=None)
        connection.execute("CREATE TABLE IF NOT EXISTS labels (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
        return connection


def _parse_reply(example: Example, raw_reply: str) -> Reply | None:
    try:
        return TASKS[example.task].parse_reply(raw_reply)
    except UnreadableReplyError:
        return None
