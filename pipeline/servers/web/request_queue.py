"""Runs the views serially on the main thread, where Ctrl-C interrupts a long judgement as in any other command."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NoReturn

from starlette.responses import Response

Job = Callable[[], Response]

_TIMEOUT_SECONDS = 3


class RequestQueue:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Job, Future[Response]]] = SimpleQueue()
        self._timed_out_urls: set[str] = set()

    def process_jobs(self) -> NoReturn:
        while True:
            job, future = self._jobs.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)

    async def run_job(self, job: Job) -> Response:
        future: Future[Response] = Future()
        self._jobs.put((job, future))
        return await asyncio.wrap_future(future)

    async def run_job_with_timeout(self, job: Job, url: str) -> Response | None:
        """Returns None if `job` times out, as after a large pull. The next request for `url` then has no timeout."""
        if url in self._timed_out_urls:
            self._timed_out_urls.remove(url)
            return await self.run_job(job)
        try:
            return await asyncio.wait_for(self.run_job(job), _TIMEOUT_SECONDS)
        except TimeoutError:
            self._timed_out_urls.add(url)
            return None
