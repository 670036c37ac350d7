"""Results as a person reads them, in a terminal or a notebook. Callers' text stays text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import islice

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ridgeline.schemas.evaluation import Evaluation
from ridgeline.schemas.models import Finding, Model, ModelEntry, Scores
from ridgeline.wording import CHANGES, flagged, headline_error, model_kind, plainly, reference_of

_LISTED, _BAR = 8, 20
_TYPES = {
    "number": "Numbers",
    "boolean": "Yes or no",
    "date": "Dates",
    "category": "Categories",
    "identifier": "Left out",
}


class Shown:
    """Gives a result its summary wherever it is displayed."""

    def __rich__(self) -> RenderableType:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._printed().export_text().rstrip()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        frame = '<pre style="line-height: 1.3">{code}</pre>'
        return self._printed().export_html(inline_styles=True, code_format=frame)

    def _printed(self) -> Console:
        console = Console(file=StringIO(), record=True, width=100, force_jupyter=False)
        console.print(self.__rich__())
        return console


def of_model(model: Model) -> RenderableType:
    kind = model_kind(model.method, model.family, model.target_transform)
    outcome = (
        f"the chance that {model.target} is {model.positive}" if model.positive else model.target
    )
    largest = max((each.importance for each in model.effects), default=1)
    effects = [
        (
            " × ".join(each.columns),
            "█" * max(1, round(_BAR * each.importance / largest)),
            plainly(each.importance),
        )
        for each in model.effects[:_LISTED]
    ]
    return Group(
        _text(reference_of(model), "bold"),
        _text(f"{kind} model of {outcome}, fitted to {model.metrics.train.n:,} rows."),
        *_section("How the columns were read", _columns(model)),
        *_section("How far off it is", _errors(model)),
        *_section("What matters most", effects or [("No column helps to predict it.",)]),
        *_findings(model.findings),
    )


def of_evaluation(found: Evaluation) -> RenderableType:
    rows, family = [], found.family
    if found.metrics:
        rows.append((f"On {found.metrics.n:,} rows", _scores(found.metrics, family)))
    if found.coverage is not None:
        rows.append(("90% intervals", f"hold {found.coverage:.0%} of the targets"))
    if other := found.comparison:
        winner = {found.model_id: reference_of(found), other.model_id: reference_of(other)}
        verdict = (
            f"{winner[other.winner]} is better" if other.winner else "Neither is clearly better"
        )
        gap = f"{plainly(other.difference)} ± {plainly(other.se_difference)}"
        other_family = family if other.loss == "deviance" else "gaussian"
        rows.append((reference_of(other), _scores(other.metrics, other_family)))
        rows.append(("Compared", f"{verdict} ({gap} in {other.loss.replace('_', ' ')})"))
    drifted = [
        (name, CHANGES[each.change], f"{each.score:.0%} of rows have moved")
        for name, each in found.drift.items()
        if each.change
    ]
    flags = [(flagged(code, count),) for code, count in found.flag_counts.items() if count]
    return Group(
        _text(f"{reference_of(found)} on {found.n_rows:,} new rows", "bold"),
        *_section("How far off it is", rows or [("The table has no target to score against.",)]),
        *_section("Drift", drifted[:_LISTED] or [("No column has drifted.",)]),
        *(_section("Flagged cells", flags) if flags else ()),
        *_findings(found.findings),
    )


def of_list(entries: Sequence[ModelEntry]) -> RenderableType:
    if not entries:
        return _text("No model was found.")
    table = Table(box=None, pad_edge=False)
    for heading in ("Model", "Aliases", "Kind", "Target", "On held-out rows", "File", "Stored"):
        table.add_column(heading, overflow="fold", no_wrap=heading == "Model")
    for each in entries:
        deviance = each.metrics.test.deviance if each.metrics.test else each.cv_deviance
        cells = (
            reference_of(each),
            ", ".join(each.aliases),
            model_kind(each.method, each.family),
            each.target,
            "–" if deviance is None else _error(each.family, deviance),
            each.file_name or "–",
            f"{each.created_at:%Y-%m-%d}",
        )
        table.add_row(*map(_text, cells))
    return table


def _columns(model: Model) -> Iterator[tuple[str, str]]:
    by_type: dict[str, list[str]] = defaultdict(list)
    for name, reading in model.columns.items():
        note = f"{len(reading.levels):,} levels" if reading.levels else reading.unit
        by_type[reading.type].append(f"{name} ({note})" if note else name)
    for kind, heading in _TYPES.items():
        if names := by_type[kind]:
            more = f", and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
            yield heading, ", ".join(islice(names, _LISTED)) + more


def _errors(model: Model) -> Iterator[tuple[str, str]]:
    if test := model.metrics.test:
        yield f"On {test.n:,} held-out rows", _scores(test, model.family)
    if model.cv:
        yield f"Held out, in {model.cv.n_folds} folds", _error(model.family, model.cv.deviance)
    if not (test or model.cv):
        yield "On new rows", "not known, because nothing was held out"
    yield "On the training rows", _scores(model.metrics.train, model.family)


def _error(family: str, deviance: float) -> str:
    measure, value = headline_error(family, deviance)
    return f"{measure} {plainly(value)}"


def _scores(scores: Scores, family: str) -> str:
    name, skill = ("AUC", scores.auc) if family == "binomial" else ("R²", scores.r2)
    error = _error(family, scores.mse if family == "gaussian" else scores.deviance)
    return error if skill is None else f"{error}, {name} {skill:.3f}"


def _findings(findings: Sequence[Finding]) -> list[RenderableType]:
    return _section("Findings", [(each.code, each.message) for each in findings] or [("None.",)])


def _section(heading: str, rows: Iterable[Sequence[str]]) -> list[RenderableType]:
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*map(_text, row))
    for column in table.columns:
        column.overflow = "fold"
    return [Text(), _text(heading, "bold"), Padding(table, (0, 0, 0, 2), expand=False)]


def _text(words: str, style: str = "") -> Text:
    """Without the characters that would steer a terminal."""
    return Text("".join(each if each.isprintable() else " " for each in words), style)
