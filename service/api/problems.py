"""Errors as problem documents, with their HTTP statuses, for replies and failed jobs alike."""

import logging
from http import HTTPStatus

from ridgeline.schemas.base import Problem
from service import errors

_STATUS = {
    errors.UnreadableError: 400,
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.UnsupportedFormatError: 415,
    errors.InvalidError: 422,
    errors.AmbiguousError: 422,
    errors.NotConvergedError: 422,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
    errors.StoppedError: 503,
}

log = logging.getLogger("ridgeline")


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, errors.RidgelineError):
        column = None if error.column is None else error.column[:200]
        found = problem(_STATUS[type(error)], error.code, error.detail)
        return found.model_copy(update={"row": error.row, "line": error.line, "column": column})
    if isinstance(error, MemoryError):
        return problem(503, "memory_busy", "The service ran out of memory. Try again shortly.")
    if isinstance(error, OSError):
        log.error("storage failed", exc_info=error)
        return problem(
            503,
            "storage_unavailable",
            "The service's disk is full, read-only or failing. Try again later.",
        )
    log.error("unexpected error", exc_info=error)
    return problem(
        500, "internal_error", "The service failed. Its log has the cause, under this request's id."
    )


def problem(status: int, code: str, detail: str) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
