"""A drop-in for `parallel_map` that runs on Dask workers."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from service.errors import UnavailableError
from service.runtime.threads import limit_library_threads, mark_as_worker
from service.runtime.work import checkpoint

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 5
# Long enough for a worker that died to be restarted.
_NO_WORKER_SECONDS = 15


@dataclass(frozen=True)
class DaskMapper:
    address: str

    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        # Imported here because it is an optional extra, and slow to import.
        from distributed import Client, KilledWorker

        try:
            client = Client(self.address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except OSError:
            raise _unavailable("The Dask scheduler cannot be reached.") from None
        try:
            window = 4 * max(1, sum(client.nthreads().values()))
            pending: deque[Any] = deque()
            for item in items:
                pending.append(client.submit(partial(_on_worker, function, item), pure=False))
                if len(pending) > window:
                    yield _result(client, pending.popleft())
            while pending:
                yield _result(client, pending.popleft())
        except (KilledWorker, CancelledError, OSError):
            raise _unavailable("The Dask cluster failed during the fit.") from None
        finally:
            with suppress(OSError):
                client.close(timeout=_CONNECT_SECONDS)


def _on_worker(function: Callable[[Item], Result], item: Item) -> Result:
    limit_library_threads()
    mark_as_worker()
    return function(item)


def _result(client: "Client", future: Any) -> Any:
    staffed = time.monotonic()
    while True:
        checkpoint()
        with suppress(TimeoutError):
            future.exception(timeout=0.5)
            return future.result()
        if client.status != "running":
            raise _unavailable("The Dask scheduler stopped answering.")
        if client.nthreads():
            staffed = time.monotonic()
        elif time.monotonic() - staffed > _NO_WORKER_SECONDS:
            raise _unavailable("The Dask scheduler has no workers.")


def _unavailable(detail: str) -> UnavailableError:
    return UnavailableError("cluster_unavailable", f"{detail} Try again when it is back.")
