"""Cross terms: every term of one column times every term of another."""

import msgspec


class Cross(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A column is counted among the number columns, and then on through the categories.

    A plain number is centred first, so that a penalty on the product leaves its main effect alone.
    """

    first: int
    second: int
    first_centre: float = 0.0
    second_centre: float = 0.0
