"""The table that came with a request, not yet read."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import pyarrow as pa

from service.errors import InvalidError
from service.formats import files
from service.formats.excel.workbook import sheet_names
from service.formats.hints import Hints
from service.formats.json import body as json_body
from service.table import Table


@dataclass(slots=True)
class Payload:
    # A JSON body's `X`, `y` and `data`, and the names of the columns of `X`…
    fields: dict[str, msgspec.Raw] = field(default_factory=dict)
    feature_names: Sequence[str] | None = None
    # …or a file in some format.
    file: tuple[bytes, files.Format] | None = None
    charset: str | None = None
    file_name: str | None = None

    def __bool__(self) -> bool:
        return bool(self.file or self.fields)

    @property
    def size(self) -> int:
        return len(self.file[0]) if self.file else sum(map(len, self.fields.values()))

    def sha256(self) -> str:
        """Of the file, or of the JSON text of `X` and `y`, or of `data`."""
        digest = hashlib.sha256()
        for part in [self.file[0]] if self.file else self.fields.values():
            digest.update(memoryview(part))
        return digest.hexdigest()

    def sheets(self, hints: Hints) -> list[str]:
        return sheet_names(self.file[0], hints) if self.file and self.file[1] == "xlsx" else []

    def table(
        self, hints: Hints, target: str | None = None, features: Sequence[str] | None = None
    ) -> Table:
        """`target` names `y` if one is wanted, and `features` name the columns of a bare `X`."""
        fields = self.fields
        if self.file:
            return files.read_file(*self.file, replace(hints, charset=self.charset))
        if fields.keys() == {"data"} and self.feature_names is None:
            return json_body.read_data(fields["data"], hints)
        if not fields:
            raise InvalidError(
                "empty_table",
                "There is no table: the file is empty, or the body has no `X` or `data`.",
            )
        if "X" not in fields or "data" in fields or ("y" in fields) != (target is not None):
            matrix = "`X` with `y`" if target is not None else "`X`"
            raise InvalidError(
                "invalid_body", f"Send one table: {matrix}, or `data`, or a file, or `dataset_id`."
            )
        features = features if self.feature_names is None else self.feature_names
        table = json_body.read_matrix(fields["X"], fields.get("y"), features, target or "")
        for name in filter(hints.keeps, table.names) if hints.keep else ():
            table.kept[name] = pa.chunked_array(
                [pa.array(table.numbers[:, table.number_names[name]], from_pandas=True)]
            )
        return table

    def batches(
        self, hints: Hints, features: Sequence[str], target: str | None = None
    ) -> Iterator[Table]:
        if self.file:
            return files.read_batches(*self.file, replace(hints, charset=self.charset))
        return iter([self.table(hints, target, features)])
