"""One thread that leases jobs, hands them to the fit threads, and keeps their leases alive."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from ridgeline.schemas.base import Problem
from service.api.body.submission import perform_upload
from service.api.body.upload import Upload
from service.api.problems import problem, problem_of
from service.errors import StoppedError, UnavailableError
from service.operations import dataset_files
from service.operations.outcome import Committed, commit
from service.operations.services import Services
from service.runtime.capacity import Ticket
from service.runtime.work import Work
from service.storage import blobs, jobs, receipts, uploads
from service.storage.jobs import Lease

MAX_ATTEMPTS = 5
_TICK_SECONDS = 0.25
_SWEEP_SECONDS = 60
_RETRY_SECONDS = 2
_PASSING = ("storage_unavailable", "cluster_unavailable")

log = logging.getLogger("ridgeline")


@dataclass
class _Running:
    lease: Lease
    work: Work
    future: Future[None]


class JobRunner:
    def __init__(self, services: Services) -> None:
        self._services, self._database = services, services.database
        self._running: list[_Running] = []
        self._wake = threading.Event()
        self._drain_until: float | None = None
        self._next_sweep = 0.0
        self._thread = threading.Thread(target=self._loop, name="ridgeline-jobs", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self, *_: object) -> None:
        self._wake.set()

    def drain(self) -> None:
        """Take no more jobs. Those still running when the time is up go back to the queue."""
        self._drain_until = time.monotonic() + self._services.settings.drain_seconds
        self.wake()
        self._thread.join()

    def _loop(self) -> None:
        while self._drain_until is None or self._running:
            self._wake.clear()
            self._running = [job for job in self._running if not job.future.done()]
            if self._drain_until is not None and time.monotonic() > self._drain_until:
                for job in self._running:
                    job.work.cancelled = True
            steps = [self._renew] if self._drain_until else [self._renew, self._take, self._sweep]
            for step in steps:
                _surviving(step)
            if self._drain_until is None or self._running:
                self._wake.wait(_TICK_SECONDS)

    def _renew(self) -> None:
        for job in self._running:
            with self._database.writing() as connection:
                seconds = self._services.settings.job_lease_seconds
                job.work.cancelled |= not jobs.renew(
                    connection, job.lease, seconds, job.work.progress
                )

    def _take(self) -> None:
        capacity, settings = self._services.capacity, self._services.settings
        # Jobs leave a slot for direct requests, and take their turn among them however many wait.
        while len(self._running) < max(1, capacity.slots - 1):
            with self._database.reading() as connection:
                if not jobs.any_available(connection):
                    return
            with self._database.writing() as connection:
                lease = jobs.lease_next(connection, settings.job_lease_seconds)
            if lease is None:
                return
            work = Work(time.monotonic() + settings.job_timeout_seconds)
            future = capacity.fits.submit(_surviving, self._run, lease, work)
            future.add_done_callback(self.wake)
            self._running.append(_Running(lease, work, future))

    def _run(self, lease: Lease, work: Work) -> None:
        if lease.attempts > MAX_ATTEMPTS:
            detail = f"The job's worker died {MAX_ATTEMPTS} times, perhaps for want of memory."
            return self._fail(lease, problem(503, "job_crashed", detail))
        try:
            with closing(Ticket(self._services.capacity)) as ticket:
                work.claim_memory = ticket.claim
                work.run(lambda: self._perform(lease))
        except Exception as error:
            found = problem_of(error)
            # A failure that may pass is retried a few times. Waiting for one's turn is no failure.
            may_pass = found.code in _PASSING or isinstance(error, MemoryError)
            if may_pass and lease.attempts < MAX_ATTEMPTS:
                delay = _RETRY_SECONDS * 2 ** (lease.attempts - 1)
            elif found.code in ("cancelled", "memory_busy") and not may_pass:
                delay = _RETRY_SECONDS * (found.code != "cancelled")
            else:
                return self._fail(lease, found)
            with self._database.writing() as connection:
                jobs.hand_back(connection, lease, delay, counts=may_pass)
        return None

    def _perform(self, lease: Lease) -> None:
        def record(connection: Connection, committed: Committed) -> None:
            if not jobs.finish(connection, lease, "succeeded", committed.body):
                raise StoppedError(
                    "cancelled", "The job was cancelled, or has passed to another worker."
                )

        upload = Upload.stored(lease.request, blobs.pieces(self._database, lease.id))
        commit(self._services, perform_upload(self._services, lease.operation, upload), record)

    def _fail(self, lease: Lease, error: Problem) -> None:
        with self._database.writing() as connection:
            jobs.finish(
                connection, lease, "failed", error.model_dump_json(exclude_none=True).encode()
            )

    def _sweep(self) -> None:
        retention = self._services.settings.retention_seconds
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + min(_SWEEP_SECONDS, retention)
            with self._database.writing() as connection:
                jobs.expire(connection, retention)
                receipts.expire(connection, retention)
                uploads.expire(connection, retention)
            dataset_files.sweep(self._services)


def _surviving(step: Callable[..., None], *arguments: object) -> None:
    """Whatever happens, the loop goes on: an outage ends, and a lapsed lease frees its job."""
    try:
        with suppress(UnavailableError):
            step(*arguments)
    except Exception:
        log.exception("the job runner failed")
