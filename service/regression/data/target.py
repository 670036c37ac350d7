"""Which family the target gets, and for a binomial one, which two labels it has."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from service.columns.cells import PLAINLY_MISSING, USUALLY_MISSING, Cells, label_of
from service.columns.labels import Labels, label_key
from service.errors import THIS_ROW, InvalidError, listed, shown
from service.regression.data.role_columns import RoleColumns
from service.solver.families import GAUSSIAN, family_of
from service.table import Source, Table

# Past this many, the rarest labels of a batch are not told apart.
_COUNTED = 1_000
# With no `family`, text is taken as yes or no with a stray cell if two labels have this share.
_NEARLY_ALL = 0.9


class _Label(NamedTuple):
    text: str
    n_rows: int
    first_row: int


@dataclass
class _Tally:
    labels: dict[str | float, _Label]

    @classmethod
    def of(cls, roles: RoleColumns, is_text: bool, table: Table) -> "_Tally":
        name = roles.spec.target
        if is_text:
            cells = Cells.of(table, name)
            values, inverse = cells.values, cells.inverse
        else:
            numbers, places = np.unique(roles.numbers(table, name) + 0.0, return_inverse=True)
            values, inverse = pa.array(numbers), places.astype(np.int32)
        counts, found = np.bincount(inverse), cls({})
        firsts = np.zeros(len(counts), np.int64)
        firsts[inverse[::-1]] = np.arange(len(inverse))[::-1]
        for at in np.argsort(-counts, kind="stable")[
            : min(_COUNTED, np.count_nonzero(counts))
        ].tolist():
            text = values[at].as_py() if is_text else label_of(values[at].as_py())
            found._add(_Label(text, int(counts[at]), table.first_row + int(firsts[at])))
        return found

    def merged(self, other: "_Tally") -> "_Tally":
        for label in other.labels.values():
            self._add(label)
        return self

    def _add(self, label: _Label) -> None:
        key = label_key(label.text)
        if known := self.labels.get(key):
            earlier = min(known, label, key=lambda each: each.first_row)
            label = earlier._replace(n_rows=known.n_rows + label.n_rows)
        self.labels[key] = label


def with_family(source: Source, roles: RoleColumns) -> RoleColumns:
    spec = roles.spec
    name = spec.family or ("binomial" if spec.positive is not None else None)
    if name not in (None, "binomial") or spec.target_transform:
        family = family_of(name or "gaussian", spec.tweedie_power, spec.target_transform)
        return replace(roles, family=family)
    kind = roles.readings[spec.target].kind if spec.target in roles.readings else "number"
    is_text = kind != "number"
    if name is None and kind not in ("boolean", "category"):
        first = source.end_batches(roles.names)[0] if spec.bits_are_labels and not is_text else None
        if (
            first is None
            or not np.isin(np.nan_to_num(roles.numbers(first, spec.target)), (0, 1)).all()
        ):
            return roles
    tally = source.reduce([spec.target], partial(_Tally.of, roles, is_text), _Tally.merged)
    labels = _present(tally, spec.conventions.missing_words, kind == "category")
    if name is None and not _plainly_binomial(labels, kind):
        return replace(roles, family=GAUSSIAN)
    _check_two(labels, spec.target)
    return replace(
        roles, family=family_of("binomial"), labels=_chosen(labels, spec.positive, spec.target)
    )


def _present(tally: _Tally, missing_words: frozenset[str], is_category: bool) -> list[_Label]:
    """The commonest first. A word such as `none` is a label only if it is one of two."""

    def without(words: frozenset[str], labels: list[_Label]) -> list[_Label]:
        return [label for label in labels if label.text.lower() not in words]

    ranked = sorted(tally.labels.values(), key=lambda label: (-label.n_rows, label.text))
    labels = without(PLAINLY_MISSING | missing_words | {""}, ranked)
    return labels if is_category and len(labels) == 2 else without(USUALLY_MISSING, labels)


def _plainly_binomial(labels: list[_Label], kind: str) -> bool:
    if kind == "number":
        return {label.text for label in labels} == {"0", "1"}
    counts = [label.n_rows for label in labels]
    return kind == "boolean" or (len(counts) > 1 and sum(counts[:2]) >= _NEARLY_ALL * sum(counts))


def _check_two(labels: list[_Label], target: str) -> None:
    if len(labels) > 2:
        third = min(labels[2:], key=lambda label: label.first_row)
        raise InvalidError(
            "third_label",
            f"The target {shown(target)} holds {listed(label.text for label in labels[:2])}, but "
            f"{THIS_ROW} has {shown(third.text, 24)}. A binomial target has two labels. Correct "
            "the cell, or list it in `missing_values`.",
            row=third.first_row,
            column=target,
        )
    if len(labels) < 2:
        raise constant_target(target)


def constant_target(target: str) -> InvalidError:
    return InvalidError(
        "constant_target",
        f"The target {shown(target)} has the same outcome in every training row, so there is "
        "nothing to tell apart. Cells such as None or NA count as gaps. Add rows with another.",
        column=target,
    )


def _chosen(labels: list[_Label], wanted: str | None, target: str) -> Labels:
    common, rare = (label.text for label in labels)
    key = 1.0 if wanted is None else label_key(wanted.strip())
    if key == label_key(common):
        return Labels(common, rare)
    if wanted is not None and key != label_key(rare):
        raise InvalidError(
            "invalid_option",
            f"`positive` is {shown(wanted)}, but the target's labels are {listed([common, rare])}.",
            column=target,
        )
    return Labels(rare, common)
