"""Recording how a model was made."""

from collections.abc import Callable
from typing import Any

from ridgeline import __version__
from ridgeline.schemas.options import StoringOptions
from service.formats.payload import Payload
from service.model.model import Model, Provenance
from service.operations import datasets
from service.operations.services import Services
from service.runtime.work import claim_memory

# These say where the table is, or what is stored and replied, and do not change the model.
_LEFT_OUT = {"dataset_id", "name", "refit", "include_path"}


def start_provenance(
    services: Services, route: str, options: StoringOptions, payload: Payload
) -> Callable[[Model], Provenance]:
    """The table is hashed while it is being fitted."""
    if options.dataset_id is None:
        digest, file_name = (
            services.capacity.beside(payload.sha256, payload.size),
            payload.file_name,
        )
    else:
        manifest = datasets.manifest_of(services, options.dataset_id)
        digest, file_name = lambda: manifest.sha256, manifest.file_name  # type: ignore[assignment,return-value]
    claim_memory(100 * (len(options.weights or ()) + len(options.fold_ids or ())))
    return lambda model: Provenance(
        f"/{route}", _resolved(options, model), digest(), file_name, options.dataset_id, __version__
    )


def _resolved(options: StoringOptions, model: Model) -> dict[str, Any]:
    """Defaults are spelled out, so that these still give this model after a default has changed."""
    found = options.model_dump(exclude=_LEFT_OUT, exclude_none=True)
    found |= {"target": model.target, "method": options.resolved_method}
    if found["method"] != "auto":  # There, naming a family would narrow the comparison.
        found["family"] = model.family
    else:
        found.setdefault("family", "binomial" if model.labels else None)
    if found["method"] not in ("auto", "additive"):
        found.pop("max_pairs", None)
    if model.selected and not (options.fold_ids or options.fold_column):
        found.setdefault("folds", model.selected.n_folds)
    return {name: value for name, value in found.items() if value not in (None, [], {})}
