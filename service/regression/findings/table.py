"""What was left out of the table, or looks wrong in it."""

from collections.abc import Iterator

from service.columns.levels import similar
from service.errors import listed
from service.model.model import Finding
from service.regression.data.training_data import TrainingData
from service.regression.findings.fitted import naming


def about_table(data: TrainingData) -> Iterator[Finding]:
    if data.n_without_target:
        yield Finding(
            "rows_dropped",
            f"{data.n_without_target:,} rows have no target and were left out.",
            [data.spec.target],
        )
    if data.identifiers:
        yield naming(
            "identifier_column",
            "Left out as text that differs in nearly every row: {}. Name a column in "
            "`categorical` to use it all the same.",
            data.identifiers,
        )
    for name in data.columns.categories:
        if alike := similar(data.columns.reading(name).levels):
            yield Finding(
                "similar_levels",
                f"These levels differ only in letter case and were kept apart: {listed(alike)}. "
                "If they mean the same, give them one spelling and fit again.",
                [name],
            )
