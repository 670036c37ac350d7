"""What a form shows, and the options that it stands for."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ridgeline.schemas.options import FitOptions, as_text
from service.table import folded
from service.views.messages import LABELS, Message
from service.views.names import shortened

Pairs = list[tuple[str, str]]

# Columns with these roles are not among the features.
ROLES = ("target", "weight_column", "exposure_column", "group_column", "time_column")
READING = ("sheet", "decimal", "date_order", "missing_values")
_BY_COLUMN = ("exclude", "categorical")
_OWN = {*LABELS, *_BY_COLUMN, "target_transform", "features", "folds"}


@dataclass
class Form:
    """Options as a query string has them."""

    pairs: Pairs = field(default_factory=list)
    message: Message | None = None
    # As posted. It becomes `features` once the table's columns are known.
    wants_trend: bool = False
    labels = LABELS

    def get(self, name: str) -> str:
        if name == "family" and self.all("target_transform"):
            return "log"
        return "; ".join(self.all(name))

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def only(self, *names: str) -> Pairs:
        return [(name, value) for name, value in self.pairs if name in names and value]

    def choose(self, name: str, offered: Sequence[str], otherwise: str | None = None) -> None:
        """Keep a choice only if it is on offer, and spell it as the offer does."""
        wanted = folded(self.get(name))
        alike = (each for each in offered if folded(each) == wanted)
        value = self.get(name) if self.get(name) in offered else next(alike, otherwise)
        self.pairs = [pair for pair in self.pairs if pair[0] != name]
        self.pairs += [(name, value)] if value else []

    def needs(self, *names: str) -> bool:
        """Whether any of these controls should be in sight."""
        faulty = self.message.controls if self.message else []
        return any(self.get(name) not in ("", "auto") or name in faulty for name in names)

    def roles(self, names: Iterable[str]) -> dict[str, str]:
        chosen = {folded(value): role for role, value in self.only(*_BY_COLUMN)}
        used = {folded(value) for _, value in self.only("features", *ROLES)}
        is_listed = bool(self.all("features"))
        return {
            name: chosen.get(folded(name), "exclude" * (is_listed and folded(name) not in used))
            for name in names
        }

    @property
    def has_trend(self) -> bool:
        time = self.get("time_column")
        return self.wants_trend or not time or time in self.all("features")

    @property
    def carried(self) -> dict[str, str]:
        """Options from an earlier fit that have no control, each as JSON."""
        names = dict.fromkeys(name for name, _ in self.pairs if name not in _OWN)
        return {name: json.dumps(self.only(name)) for name in names}

    @property
    def out_of_sight(self) -> str:
        """While the file cannot be read, all but the choices of how to read it."""
        return json.dumps([pair for pair in self.pairs if pair[0] not in READING])

    @staticmethod
    def each_of(names: Sequence[str], none: str | None = None) -> dict[str, str]:
        short = shortened(names)
        return ({} if none is None else {"": none}) | {name: short[name] for name in names}


def form_of(options: Mapping[str, Any]) -> Form:
    """From a model's provenance, without what is a default anyway."""
    fields = FitOptions.model_fields
    changed = {
        name: value
        for name, value in options.items()
        if name in fields
        and name != "folds"
        and (name == "method" or value != fields[name].default)
    }
    return Form(as_text(changed))


def posted_form(fields: Pairs) -> Form:
    pairs: Pairs = []
    for name, value in fields:
        if name == "role":
            role, _, column = value.partition(":")
            pairs += [(role, column)] * (role in _BY_COLUMN)
        elif name == "missing_values":
            pairs += [(name, word.strip()) for word in re.split(r";|, ", value) if word.strip()]
        elif name == "carried":
            with suppress(msgspec.DecodeError):
                pairs += msgspec.json.decode(value, type=Pairs)
        elif (name, value) == ("family", "log"):
            pairs.append(("target_transform", "log"))
        elif name in LABELS and value.strip():
            pairs.append((name, value if name == "sheet" else value.strip()))
    given = dict(fields)
    if given.get("sheet", "") != given.get("sheet_shown", ""):
        pairs = [pair for pair in pairs if pair[0] != "exclude_rows"]
    # A column that has a part to play is neither left out nor retyped.
    taken = {folded(value) for name, value in pairs if name in ROLES}
    form = Form(
        [(n, value) for n, value in pairs if n not in _BY_COLUMN or folded(value) not in taken]
    )
    time = form.get("time_column")
    form.wants_trend = bool(time and "trend" in given and ("exclude", time) not in pairs)
    return form
