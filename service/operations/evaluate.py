"""Evaluate: a stored model on new rows."""

from collections.abc import Iterator, Sequence
from itertools import chain

from ridgeline.schemas import evaluation as replies
from ridgeline.schemas.options import EvaluateOptions
from service.columns.conventions import Conventions
from service.errors import InvalidError, shown
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.model.model import Model
from service.operations import describe
from service.operations.datasets import open_dataset
from service.operations.outcome import Outcome
from service.operations.registry import LoadedModel
from service.operations.services import Services
from service.operations.specs import refuse_second_table
from service.regression.evaluation import evaluate as evaluation
from service.table import Table, find_columns, folded

# A model wins a comparison by this many standard errors.
_CLEAR_WIN = 2


def evaluate(services: Services, options: EvaluateOptions, payload: Payload) -> Outcome:
    loaded = services.registry.get(options.model_id, fresh=True)
    rival = (
        None
        if options.compare_to is None
        else services.registry.get(options.compare_to, fresh=True)
    )
    model, models = (
        loaded.predictor.model,
        [each.predictor.model for each in (loaded, rival) if each],
    )
    if options.target is None and folded(models[-1].target) != folded(model.target):
        raise InvalidError(
            "invalid_option",
            f"One model predicts {shown(model.target)}, and the other {shown(models[-1].target)}. "
            "If those mean the same, set `target` to this table's name for it.",
        )
    rows = _new_rows(services, options, payload, models)
    found = evaluation.evaluate(loaded.predictor, rows, rival.predictor if rival else None)
    if rival and not found.n_scored:
        raise InvalidError(
            "missing_value", "No row has a target, so there is nothing to compare the models on."
        )
    label = loaded.label
    reply = replies.Evaluation(
        model_id=label.model_id,
        name=label.name,
        version=label.version,
        family=model.family,
        n_rows=found.n_rows,
        drift={
            each.column: replies.Drift(
                score=each.score, drifted=bool(each.change), change=each.change, shift=each.shift
            )
            for each in found.drift
        },
        flag_counts=found.flag_counts,
        findings=list(map(describe.finding, found.findings)),
        metrics=describe.scores(model.family, found.metrics) if found.metrics else None,
        weight_column=rows.weight_column,
        coverage=found.coverage,
        comparison=_comparison(loaded, rival, found.comparison)
        if rival and found.comparison
        else None,
    )
    return Outcome(lambda _: reply)


def _new_rows(
    services: Services, options: EvaluateOptions, payload: Payload, models: Sequence[Model]
) -> evaluation.NewRows:
    model = models[0]
    target, weight = options.target or model.target, options.weight_column or model.weight_column
    features = list(dict.fromkeys(chain(*(each.feature_names for each in models))))
    hints = Hints(
        services.settings.max_body_bytes,
        expected=features,
        as_text=list(chain(*(each.columns.categories for each in models))),
        used=[*features, target, *filter(None, [weight])],
        sheet=options.sheet,
        empty_rows=False,
    )
    source, started = None, list[Iterator[Table]]()

    def read() -> Iterator[Table]:
        if source is not None:
            return source.batches(list(filter(hints.uses, source.names)))
        return payload.batches(
            hints, model.feature_names, target if "y" in payload.fields else None
        )

    if options.dataset_id is None:
        first = next(rest := read())
        names, started = first.names, [chain([first], rest)]
        del first
    else:
        refuse_second_table(payload)
        source = open_dataset(services, options.dataset_id, hints)
        names = source.names
    needs_target = options.target is not None or options.compare_to is not None
    found_target = _column(target, names, needs_target)
    return evaluation.NewRows(
        lambda: started.pop() if started else read(),
        Conventions(frozenset(), options.decimal, options.date_order),
        found_target,
        _column(weight, names, options.weight_column is not None) if found_target else None,
        source.n_rows if source else None,
    )


def _column(name: str | None, names: Sequence[str], is_needed: bool) -> str | None:
    if name is None or not (is_needed or folded(name) in map(folded, names)):
        return None
    return find_columns([name], names)[0]


def _comparison(
    loaded: LoadedModel, rival: LoadedModel, found: evaluation.Comparison
) -> replies.Comparison:
    difference, se, label = found.difference.value, found.difference.se, rival.label
    is_clear = se is not None and abs(difference) > _CLEAR_WIN * se
    return replies.Comparison(
        model_id=label.model_id,
        name=label.name,
        version=label.version,
        metrics=describe.scores(rival.predictor.model.family, found.metrics),
        loss="deviance" if found.is_by_deviance else "squared_error",
        difference=difference,
        se_difference=se,
        winner=(loaded if difference < 0 else rival).label.model_id if is_clear else None,
    )
