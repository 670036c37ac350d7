"""The values that inner queries work out once for each row, for the formula to use."""

import re
from collections import defaultdict

from sqlglot import exp

from service.model.model import Model
from service.model.spellings import feature_readings
from service.model.sql.expressions import Sql
from service.model.sql.inputs import Inputs
from service.model.sql.lookups import Lookups, PostgresLookups


class Steps:
    def __init__(self, model: Model, dialect: str) -> None:
        self.lookups = PostgresLookups() if dialect == "postgres" else Lookups()
        self._inputs = Inputs(dialect, self.lookups, model.missing_words)
        self._model, self._readings = model, feature_readings(model)
        self._steps: defaultdict[int, dict[str, Sql]] = defaultdict(dict)
        self._columns: dict[str, Sql] = {}
        self._prefix = "ridgeline_"
        while any(name.lower().startswith(self._prefix) for name in model.feature_names):
            self._prefix += "_"

    @property
    def in_order(self) -> list[dict[str, Sql]]:
        """Each step's values by their aliases, from the innermost out."""
        return [self._steps[step] for step in sorted(self._steps)]

    def column(self, name: str) -> Sql:
        """A column of the table, as `inputs` reads it."""
        if name not in self._columns:
            hint = re.sub(r"[^a-z0-9]+", "_", name.lower())[:24].strip("_")
            alias = f"{len(self._columns) + 1}_{hint}".rstrip("_")
            self._columns[name] = self.derived(0, alias, self._read(name))
        return self._columns[name].copy()

    def derived(self, step: int, name: str, value: Sql) -> Sql:
        """`value` may use those of earlier steps."""
        self._steps[step][self._prefix + name] = value
        return exp.column(self._prefix + name)

    def _read(self, name: str) -> Sql:
        reading = self._readings.get(name) or self._model.readings.get(name)
        if reading is None or not (reading.levels or name in self._readings):
            return exp.cast(exp.Null(), exp.DataType.Type.DOUBLE)  # It had only gaps in training.
        return self._inputs.read(exp.column(exp.to_identifier(name, quoted=True), "t"), reading)
