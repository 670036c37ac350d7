"""The data folder's Parquet files: one for each uploaded dataset, and scratch ones."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from service.errors import NotFoundError
from service.operations.services import Services
from service.storage import blobs, datasets

# Scratch files and files with no entry are swept once they are too old to be work in progress.
_ABANDONED_SECONDS = 86_400


def scratch(services: Services) -> TemporaryDirectory[str]:
    """A folder on the same disk as the datasets, so that a finished file can be moved in."""
    return TemporaryDirectory(prefix="scratch-", dir=_folder(services), ignore_cleanup_errors=True)


def sweep(services: Services) -> None:
    """Remove what a crash left behind, and copies of datasets that another replica deleted."""
    for path in _folder(services).glob("scratch-*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                for file in path.iterdir():
                    file.unlink()
                path.rmdir()
    # Only there is a file a mere copy, which a wrong guess cannot lose.
    if services.database.is_shared:
        with services.database.reading() as connection:
            known = datasets.ids(connection)
        for path in _folder(services).glob("d_*.parquet"):
            with suppress(OSError):
                if (
                    path.stem not in known
                    and path.stat().st_mtime < time.time() - _ABANDONED_SECONDS
                ):
                    path.unlink()


def local_copy(services: Services, dataset_id: str) -> Path:
    path = path_of(services, dataset_id)
    if not path.exists():
        with scratch(services) as folder:
            copy = _write(Path(folder, "copy"), blobs.pieces(services.database, dataset_id))
            if not copy.stat().st_size:
                raise NotFoundError(
                    "dataset_not_found", "The dataset's file is gone. Upload it again."
                )
            install(copy, path)
    return path


def _write(path: Path, pieces: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(pieces)
    return path


def install(file: Path, path: Path) -> None:
    """Move the file into place, and onto the disk before its entry is committed."""
    for flushed in (file.replace(path), path.parent):
        descriptor = os.open(flushed, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _folder(services: Services) -> Path:
    folder = services.settings.data_dir.resolve() / "datasets"
    folder.mkdir(exist_ok=True)
    return folder


def path_of(services: Services, dataset_id: str) -> Path:
    return _folder(services) / f"{dataset_id}.parquet"
