"""What a list shows of a model. It is stored beside the model, so that listing never loads one."""

import msgspec

from service.model.model import Method, Metrics, Model
from service.solver.families import FamilyName

VERSION = 1


class Summary(msgspec.Struct, frozen=True):
    """A new field needs a default, or a higher VERSION and a step in `load`."""

    version: int
    method: Method
    alpha: float
    target: str
    n_terms: int
    train: Metrics
    test: Metrics | None
    finding_codes: list[str]
    family: FamilyName = "gaussian"
    cv_mse: float | None = None
    cv_deviance: float | None = None
    file_name: str | None = None


def dump(model: Model) -> bytes:
    codes, cv = [finding.code for finding in model.findings], model.selected
    n_terms = len(model.additive.values if model.additive else model.slopes)
    return msgspec.json.encode(
        Summary(
            VERSION,
            model.method,
            model.alpha,
            model.target,
            n_terms,
            model.train,
            model.test,
            codes,
            model.family,
            float(cv.mean_mse[cv.step]) if cv else None,
            float(cv.deviance_curves[0][cv.step]) if cv else None,
            model.provenance.file_name if model.provenance else None,
        )
    )


def load(stored: bytes) -> Summary:
    fields = msgspec.json.decode(stored)
    if "version" not in fields:  # These hold the metrics in the shape of a reply.
        for side, scores in fields.pop("metrics").items():
            fields[side] = scores and {key: scores[key] for key in ("n", "mse", "mae", "r2")}
        fields["version"] = 1
    return msgspec.convert(fields, Summary)
