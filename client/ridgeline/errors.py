"""What the client raises, and warns of."""

from ridgeline.schemas.base import Problem


class RidgelineError(Exception):
    """Any failure. `code` is a stable name for its cause."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code, self.detail = code, detail

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


class RefusedError(RidgelineError):
    """The service said no. `row` counts from 0 and `line` from 1, and a place may be None."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.code, problem.detail)
        self.args, self.status = (problem,), problem.status
        self.row, self.line, self.column = problem.row, problem.line, problem.column


class UnreachableError(RidgelineError):
    """No answer came from the service."""


class FlagWarning(UserWarning):
    """Some rows were predicted from cells unlike any in training."""
