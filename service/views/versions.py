"""What differs between two models."""

from ridgeline.schemas.models import Model
from ridgeline.wording import headline_error, model_kind
from service.views.advice import advice_on
from service.views.messages import LABELS
from service.views.scales import figure

_LISTED = 12
_OPTIONS = LABELS | {
    "exclude": "Left out",
    "categorical": "Read as categories",
    "exclude_rows": "Rows left out, from 0",
}


def differences(model: Model, other: Model) -> list[tuple[str, str, str]]:
    """The main facts of each, and then the choices that were not the same."""
    first, second = _facts(model, other), _facts(other, model)
    found = [(name, first[name], second[name]) for name in first]
    own, others = (each.provenance.options if each.provenance else {} for each in (model, other))
    for name in (
        sorted({*own, *others} - {"features", "folds", "target", "method", "family"})
        if own and others
        else ()
    ):
        if own.get(name) != others.get(name):
            label = _OPTIONS.get(name, name.replace("_", " ").capitalize())
            found.append((label, _value(own.get(name)), _value(others.get(name))))
    return found


def _facts(model: Model, other: Model) -> dict[str, str]:
    held_out, error = model.metrics.test or model.cv, "Nothing was held out"
    if held_out:
        measure, value = headline_error(model.family, held_out.deviance)
        error = f"{measure} {figure(value)}"
    known = set(other.feature_names)
    return {
        "Predicts": model.target,
        "Kind": model_kind(model.method, model.family, model.target_transform),
        "On held-out rows": error,
        "File": _value(model.provenance and model.provenance.file_name),
        "Rows": f"{model.metrics.train.n:,}",
        "Matters most": _value([" × ".join(each.columns) for each in model.effects[:3]]),
        "Columns only in this one": _value([n for n in model.feature_names if n not in known]),
        "Findings": _value([advice_on(each).title for each in model.findings]),
    }


def _value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return _value([f"{key}: {_value(each)}" for key, each in value.items()])
    if isinstance(value, list) and value:
        more = f", and {len(value) - _LISTED:,} more" if len(value) > _LISTED else ""
        return ", ".join(map(_value, value[:_LISTED])) + more
    return "–" if value in (None, []) else str(value)
