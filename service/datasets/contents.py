"""What is known of a stored table without reading its rows again."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import unquote

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from service.datasets.locations import open_part
from service.errors import InvalidError, listed, shown
from service.formats.arrow.parquet import open_parquet
from service.formats.arrow.tables import is_numeric, reading, simplified
from service.formats.header import named_columns
from service.limits import check_shape
from service.origin import Origin, Spelling
from service.runtime.work import checkpoint


class Part(msgspec.Struct, frozen=True):
    # The path below the dataset's own location; empty if that is the file.
    path: str
    group_rows: list[int]


class Contents(msgspec.Struct, frozen=True):
    parts: list[Part]
    # Each column's name, and whether it is a number, a date, text or nested.
    kinds: dict[str, str]
    gappy: list[str]
    decimal_hint: str | None
    spelling: Spelling | None = None
    origin: Origin = msgspec.field(default_factory=Origin)

    @classmethod
    def of(cls, uri: str, paths: Sequence[str], spelling: Spelling, origin: Origin) -> "Contents":
        """From the footers. `gappy` is left for a pass over the rows."""
        parts, kinds = [], dict[str, str | None]()
        for path in paths:
            checkpoint()
            with reading(part_name(path)), open_part(uri + path) as stream:
                file = open_parquet(stream)
                groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
                parts.append(Part(path, [group.num_rows for group in groups]))
                own = dict.fromkeys(folder_columns(path), "text") | _kinds(file, len(paths) > 1)
            kinds = kinds or own
            different = own.keys() ^ kinds.keys() or {
                name for name, kind in own.items() if kind and kinds[name] not in (kind, None)
            }
            if different:
                raise InvalidError(
                    "parts_differ",
                    f"{part_name(path)} differs from the first in the columns "
                    f"{listed(sorted(different))}. Every part needs the same columns, of the same "
                    "types.",
                    column=min(different),
                )
            kinds = {name: kind or own[name] for name, kind in kinds.items()}
        if not kinds or not any(sum(part.group_rows) for part in parts):
            raise InvalidError("empty_table", "There are no Parquet rows at that location.")
        known = {name: kind or "number" for name, kind in kinds.items()}
        return cls(parts, known, [], spelling.decimal_hint, spelling, origin)

    @property
    def n_rows(self) -> int:
        return sum(sum(part.group_rows) for part in self.parts)


def _kinds(file: pq.ParquetFile, has_siblings: bool) -> dict[str, str | None]:
    """None for a column with no value in this part, whose type is only the writer's guess."""
    schema, metadata = file.schema_arrow, file.metadata
    check_shape(0, len(schema))
    types, nulls = simplified(schema.empty_table()).schema.types, Counter[str]()
    for group in map(metadata.row_group, range(metadata.num_row_groups * has_siblings)):
        for chunk in map(group.column, range(group.num_columns)):
            if (statistics := chunk.statistics) is not None and statistics.has_null_count:
                nulls[chunk.path_in_schema] += statistics.null_count
    return {
        name: None
        if pa.types.is_null(types[at])
        or (has_siblings and nulls[schema.field(at).name] == metadata.num_rows)
        else stored_kind(types[at])
        for at, name in named_columns(schema.names).items()
    }


def folder_columns(path: str) -> dict[str, str]:
    """Folders named `key=value` hold a column that their files leave out."""
    pairs = (unquote(folder).partition("=") for folder in path.split("/")[:-1] if "=" in folder)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, _, value in pairs}


def stored_kind(kind: pa.DataType) -> str:
    if is_numeric(kind) or kind.num_fields:
        return "nested" if kind.num_fields else "number"
    return "date" if pa.types.is_date(kind) or pa.types.is_timestamp(kind) else "text"


def part_name(path: str) -> str:
    return f"The part {shown(path.lstrip('/'), 200)}" if path else "The Parquet file"
