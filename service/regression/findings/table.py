"""What was left out of the table, or looks wrong in it."""

import re
from collections.abc import Iterator
from itertools import islice

from service.columns.levels import similar
from service.errors import listed, shown
from service.model.model import Finding
from service.origin import Origin
from service.regression.data.inspection import Inspection
from service.regression.data.training_data import TrainingData
from service.regression.findings.fitted import MAX_FINDINGS_OF_A_KIND, naming

# The first byte of a UTF-8 letter and what follows it, as Windows-1252 shows them.
_GARBLED = re.compile("[ÂÃ][\xa0-\xbfŸœ–„]|â€")


def about_table(data: TrainingData) -> Iterator[Finding]:
    yield from about_file(data.source.origin)
    yield from _about_rows(data)
    yield from _about_columns(data.inspection)
    for name in data.columns.categories:
        if alike := similar(data.columns.reading(name).levels):
            yield Finding(
                "similar_levels",
                f"These levels are spelled almost alike and were kept apart: {listed(alike)}. "
                "If they mean the same, give them one spelling and fit again.",
                [name],
            )
        if garbled := list(filter(_GARBLED.search, data.columns.reading(name).levels)):
            yield Finding(
                "garbled_text",
                "These levels look like UTF-8 that was read in another encoding: "
                f"{listed(garbled)}. The file may mix two encodings. Save all of it as UTF-8, and "
                "fit again.",
                [name],
            )


def about_file(origin: Origin) -> Iterator[Finding]:
    if origin.other_sheets:
        yield Finding(
            "sheet_chosen",
            f"The sheet {shown(origin.sheet or '')} was read, and not "
            f"{listed(origin.other_sheets)}. Set `sheet` to read another.",
        )
    if lines := origin.note_lines:
        more = f" and {origin.n_notes - len(lines):,} more" * (origin.n_notes > len(lines))
        place = ("line" if origin.sheet is None else "sheet row") + "s" * (len(lines) > 1)
        yield Finding(
            "rows_skipped",
            f"Skipped as notes, and not read as data: {place} {', '.join(map(str, lines))}{more}.",
        )
    if origin.n_unnamed_columns:
        yield Finding(
            "columns_skipped",
            "Leading columns with no name were left out as row labels, though their words repeat. "
            "Give them a name in the header to use them.",
        )
    if origin.skipped_files:
        yield Finding(
            "files_skipped",
            "These files in the folder are not Parquet, and were not read: "
            f"{listed(origin.skipped_files)}.",
        )


def _about_rows(data: TrainingData) -> Iterator[Finding]:
    inspection = data.inspection
    if inspection.n_without_target:
        yield Finding(
            "rows_dropped",
            f"{inspection.n_without_target:,} rows have no target and were left out.",
            [data.spec.target],
        )
    if inspection.share_of_copies:
        together = " Copies were kept on one side of every split." * (
            data.splits.bucket_folds is not None
        )
        yield Finding(
            "duplicate_rows",
            f"{inspection.share_of_copies:.0%} of the rows are copies of others, more than chance "
            f"explains.{together} If a join or an append made them, remove them: they make the "
            "fit look surer than it is.",
        )


def _about_columns(inspection: Inspection) -> Iterator[Finding]:
    if inspection.identifiers:
        yield naming(
            "identifier_column",
            "Left out as text that differs in nearly every row: {}. Name a column in "
            "`categorical` to use it all the same.",
            inspection.identifiers,
        )
    if inspection.readings.nested:
        yield naming(
            "columns_skipped",
            "Left out because they hold lists or objects: {}. Give each value a column of its "
            "own to use them.",
            inspection.readings.nested,
        )
    for name, reason in islice(inspection.readings.unread.items(), MAX_FINDINGS_OF_A_KIND):
        yield Finding(
            "unread_values",
            f"Column {shown(name)} was read as text, but looks like {reason}.",
            [name],
        )
    if inspection.row_counters:
        yield naming(
            "row_counter",
            "These seem only to count the rows: {}. If the file is sorted, that gives the target "
            "away, and new rows will not. Unless it is a real feature, name it in `exclude`.",
            inspection.row_counters,
        )
