"""A request that runs in the background."""

import json
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import httpx

from ridgeline.connection import Connection
from ridgeline.errors import RefusedError, RidgelineError
from ridgeline.progress import progress_bar
from ridgeline.schemas.base import Problem

Result = TypeVar("Result")

_FIRST_POLL, _LONGEST_POLL = 0.05, 1.0


class Job(Generic[Result]):
    """With no server there is no background, so the job has ended by the time that it is made."""

    def __init__(
        self, connection: Connection, accepted: httpx.Response, parse: Callable[[bytes], Result]
    ) -> None:
        self._connection, self._parse, reply = connection, parse, accepted.json()
        self.job_id: str | None = reply["job_id"] if accepted.status_code == 202 else None
        self._state: dict[str, Any] = (
            {"status": "queued"}
            if self.job_id
            else {"status": "succeeded", "progress": 1.0, "result": reply}
        )

    def __repr__(self) -> str:
        return f"<Job {self.job_id}: {self._state['status']}>"

    @property
    def status(self) -> str:
        """`queued`, `running`, `succeeded`, `failed` or `cancelled`."""
        return str(self._ask("GET")["status"])

    @property
    def progress(self) -> float:
        """The share that is done, from 0 to 1."""
        return float(self._ask("GET")["progress"])

    def cancel(self) -> None:
        """A job that has already ended stays as it is."""
        self._ask("DELETE")

    def wait(self, progress: bool = True) -> Result:
        """The result, once there is one. A bar shows in a terminal or a notebook."""
        pause = _FIRST_POLL
        with progress_bar(progress) as show:
            while self._is_open(state := self._ask("GET")):
                show(state["progress"])
                time.sleep(pause)
                pause = min(1.3 * pause, _LONGEST_POLL)
        if state["status"] == "cancelled":
            raise RidgelineError("cancelled", "The job was cancelled.")
        if state["status"] == "failed":
            raise RefusedError(Problem(**state["error"]))
        return self._parse(json.dumps(state["result"]).encode())

    def _ask(self, method: str) -> dict[str, Any]:
        if self._is_open(self._state):
            self._state = self._connection.send(method, f"/jobs/{self.job_id}").json()
        return self._state

    @staticmethod
    def _is_open(state: dict[str, Any]) -> bool:
        return state["status"] in ("queued", "running")
