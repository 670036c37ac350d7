"""How a solver asks for sums over rows that it never holds.

It is a generator: it yields a `Pass` and is sent the merged result. Whoever drives it can serve
many solvers from one read of the rows.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from service.arrays import Ints
from service.solver.rows import Rows

Result = TypeVar("Result")


class Pass(NamedTuple):
    work: Callable[[Rows], Any]
    merge: Callable[[Any, Any], Any]
    # Over the rows that the fold holds out, and not those that it trains on.
    held_out: bool = False
    # If given, the rows have only these terms.
    terms: Ints | None = None


Passes = Generator[Pass, Any, Result]
