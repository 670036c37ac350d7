"""Fixed limits on one request. docs/operating.md lists them; settings hold the adjustable ones."""

from ridgeline.limits import MAX_COLUMNS
from service.errors import TooLargeError

MAX_CELLS = 250_000_000
MAX_TERMS = 100_000
MAX_LEVELS = 20_000
MAX_GROUPS = 2_000_000
# The side of the largest square matrix: terms × terms, or rows × rows for a wide table.
MAX_SQUARE = 12_000
# Powers are multiplied out into raw units in rational arithmetic, one product at a time.
MAX_RAW_PRODUCTS = 2_000_000
MAX_ADDITIVE_COLUMNS = 1_000
MAX_ADDITIVE_FOLDS = 50
# Leave-one-out refits once a row, unless a shortcut applies.
MAX_REFITS = 20_000
MAX_LEAVE_ONE_OUT_ROWS = 200_000
MAX_PATH_CELLS = 20_000_000
# Exact prediction intervals need a terms × terms matrix in the stored model.
MAX_INTERVAL_TERMS = 1_000
MAX_FLAGS = 1_000
MAX_SQL_NUMBERS = 100_000
# Squares of numbers outside this range leave float64.
LARGEST_NUMBER = 1e140
SMALLEST_NUMBER = 1e-140


def check_shape(rows: int, columns: int, max_cells: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS:
        raise TooLargeError(
            "too_many_columns", f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}."
        )
    if rows * columns > max_cells:
        raise TooLargeError(
            "too_many_cells",
            f"{rows:,} rows by {columns:,} columns is past the limit of {max_cells:,} cells in "
            "memory. A tall table can be stored with POST /datasets and streamed.",
        )


def check_refits(count: int) -> None:
    if count > MAX_REFITS:
        raise TooLargeError(
            "too_many_folds",
            f"Leave-one-out would refit {count:,} times here; the limit is {MAX_REFITS:,}. "
            "Use `folds: 10`.",
        )


def body_too_large(max_bytes: int) -> TooLargeError:
    return TooLargeError(
        "body_too_large",
        f"The body, or what it expands to, is past the limit of {max_bytes:,} bytes. Send less, "
        "or store a large table with POST /datasets.",
    )
