"""The one exception tree. Each transport translates it at its own edge."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

# Stands in a message for the row at fault, which is worded once it is known where that row lay.
THIS_ROW = "\0row\0"


class RidgelineError(Exception):
    """A refusal, with a stable code, advice for the caller and the place in the input."""

    def __init__(
        self,
        code: str,
        detail: str,
        row: int | None = None,
        line: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(code, detail)
        self.code = code
        self._detail = detail
        self.row = row
        self.line = line
        self.column = column
        self.place = f"row {row}"

    @property
    def detail(self) -> str:
        return self._detail.replace(THIS_ROW, self.place)


class UnreadableError(RidgelineError):
    """The bytes are not in the format that they claim."""


class UnsupportedFormatError(RidgelineError):
    """The format is not one that Ridgeline reads."""


class InvalidError(RidgelineError):
    """The input is readable, but its content is wrong."""


class AmbiguousError(InvalidError):
    """A cell has two readings, and nothing settles it."""


class NotConvergedError(InvalidError):
    """No exact solution was reached."""


class TooLargeError(RidgelineError):
    """The input is past a stated limit."""


class NotFoundError(RidgelineError):
    """Nothing is stored under that name."""


class ConflictError(RidgelineError):
    """The request clashes with what is stored."""


class UnauthenticatedError(RidgelineError):
    """No valid key came with the request."""


class ForbiddenError(RidgelineError):
    """The caller may not do this."""


class BusyError(RidgelineError):
    """There is no capacity now; the same request can succeed later."""


class UnavailableError(RidgelineError):
    """Something that the service depends on does not answer."""


class StoppedError(RidgelineError):
    """The work was cancelled or ran out of time."""


def shown(text: str, limit: int = 60) -> str:
    """Quote a caller's name for a message, cut short so that a reply cannot echo a body."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: Iterable[str], limit: int = 5) -> str:
    first = list(islice(names, limit + 1))
    return ", ".join(map(shown, first[:limit])) + (" and more" if len(first) > limit else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    nearest = get_close_matches(name[:100], list(islice(known, 5000)), n=1, cutoff=0.5)
    return f" Did you mean {shown(nearest[0])}?" if nearest else ""
