"""A column of text as its distinct cells, so that each spelling is judged once."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Codes, Ints, Mask
from service.errors import InvalidError, shown
from service.runtime.work import checkpoint, claim_memory
from service.table import Table

# These mean "missing" and nothing else…
PLAINLY_MISSING = frozenset(
    {"n/a", "#n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n", "?"}
    | {"#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)
# …while these may be real levels, such as North America's NA.
USUALLY_MISSING = PLAINLY_MISSING | {"", "na", "none", "nil", "missing", "-", "--", "–", "—", "."}

# What judging a distinct cell can take, beside its text.
_BYTES_A_VALUE = 150

TRUE_WORDS = frozenset(["true", "t", "yes", "y"])
FALSE_WORDS = frozenset(["false", "f", "no", "n"])


@dataclass
class Cells:
    """`values[inverse]` is the column, trimmed, with an empty string for a null."""

    values: pa.Array
    inverse: Codes

    @classmethod
    def of(cls, table: Table, name: str) -> "Cells":
        checkpoint()
        claim_memory(40 * table.n_rows)
        if name in table.number_names:
            numbers, inverse = np.unique(
                table.numbers[:, table.number_names[name]], return_inverse=True
            )
            claim_memory(_BYTES_A_VALUE * len(numbers))
            labels = [label_of(number) for number in numbers.tolist()]
            return cls(pa.array(labels, pa.large_string()), inverse.astype(np.int32))
        column = table.others[name]
        try:
            encoded = column.dictionary_encode().combine_chunks()
            claim_memory(_BYTES_A_VALUE * len(encoded.dictionary) + 6 * encoded.dictionary.nbytes)
            values = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.large_string()))
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise unsupported_column(name) from None
        inverse = encoded.indices.cast(pa.int32()).fill_null(len(values)).to_numpy()
        return cls(pa.concat_arrays([values.fill_null(""), pa.array([""], values.type)]), inverse)

    @property
    def counts(self) -> Ints:
        return np.bincount(self.inverse, minlength=len(self.values))

    def among(self, words: Collection[str]) -> Mask:
        """Which values are one of these lower-case words, in any case."""
        return as_mask(pc.is_in(pc.utf8_lower(self.values), _word_array(frozenset(words))))

    def first(self, chosen: Mask) -> tuple[int, str] | None:
        """The first row that holds one of the chosen values, and that value."""
        rows = chosen[self.inverse] if chosen.any() else chosen
        if not rows.any():
            return None
        row = int(rows.argmax())
        return row, self.values[int(self.inverse[row])].as_py()


@lru_cache(maxsize=64)
def _word_array(words: frozenset[str]) -> pa.Array:
    return pa.array(words, pa.large_string())


def unsupported_column(name: str) -> InvalidError:
    return InvalidError(
        "unsupported_column",
        f"Column {shown(name)} holds neither numbers, text, booleans nor dates. Name it in "
        "`exclude`.",
        column=name,
    )


def label_of(number: float) -> str:
    """One spelling for a number used as a level, whether it came as 3 or as 3.0."""
    if number != number:
        return ""
    return str(int(number)) if number.is_integer() and abs(number) < 1e18 else repr(number)


def matches(values: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(values, pattern))


def as_mask(booleans: pa.Array) -> Mask:
    return np.asarray(booleans.to_numpy(zero_copy_only=False))
