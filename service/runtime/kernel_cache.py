"""When a cached kernel is out of date.

Numba looks only at the kernel's own file, but compiles in the kernels and constants that the file
imports. These locators, which Numba takes by name, look at all that it imports from this package.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

from numba.core import caching

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (service[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _stamp(file: Path) -> bytes:
    source = file.read_bytes()
    digest = hashlib.sha256(source)
    for module, names in _IMPORT.findall(source):
        path = _ROOT.joinpath(*module.decode().split("."))
        # Names taken from a package may be its modules.
        members = (
            [path / name for name in re.findall(r"\w+", names.decode())]
            if path.is_dir()
            else [path]
        )
        for imported in (member.with_suffix(".py") for member in members):
            if imported.exists():
                digest.update(_stamp(imported))
    return digest.digest()


class _WithImports:
    _py_file: str

    def get_source_stamp(self) -> bytes:
        return _stamp(Path(self._py_file))


class InChosenFolder(_WithImports, caching.UserProvidedCacheLocator):
    pass


class BesideSource(_WithImports, caching.InTreeCacheLocator):
    pass


class InUsersCache(_WithImports, caching.UserWideCacheLocator):
    pass


_OURS = (InChosenFolder, BesideSource, InUsersCache)
# The setting is for the whole process, so Numba's locators for notebooks and archives stay.
LOCATORS = ",".join(
    [*(f"{__name__}.{each.__name__}" for each in _OURS), "IPythonCacheLocator", "ZipCacheLocator"]
)
