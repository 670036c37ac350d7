"""A reply that is written in full before any of it is sent.

A bad row late in a table is then still a clear refusal, and a slow reader holds only a file.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple, cast

# A reply up to this size stays in memory.
_MEMORY_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 20


class Extent(NamedTuple):
    start: int
    size: int


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder, self._size = folder, 0
        self._file: IO[bytes] | None = None
        # What to send, in order. Whoever fills the spool sets it at the end.
        self.contents: list[bytes | Extent] = []

    def add(self, data: bytes) -> bytes | Extent:
        """What stands for these bytes in `contents`."""
        self._size += len(data)
        if self._size <= _MEMORY_BYTES:
            return data
        self._file = self._file or TemporaryFile(dir=self._folder)  # noqa: SIM115 - see `close`
        extent = Extent(self._file.tell(), len(data))
        self._file.write(data)
        self._file.flush()
        return extent

    @property
    def length(self) -> int:
        return sum(len(each) if isinstance(each, bytes) else each.size for each in self.contents)

    def whole(self) -> bytes | None:
        """The reply, if it is all in memory."""
        return None if self._file else b"".join(cast("list[bytes]", self.contents))

    def blocks(self) -> Iterator[bytes]:
        waiting, size = [], 0
        for data in self._pieces():
            waiting.append(data)
            if (size := size + len(data)) >= _BLOCK_BYTES:
                yield b"".join(waiting)
                waiting, size = [], 0
        yield b"".join(waiting)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # On a full disk, closing fails as writing did.
                self._file.close()

    def _pieces(self) -> Iterator[bytes]:
        for each in self.contents:
            if isinstance(each, bytes):
                yield each
                continue
            assert self._file is not None
            for at in range(0, each.size, _BLOCK_BYTES):
                yield os.pread(
                    self._file.fileno(), min(_BLOCK_BYTES, each.size - at), each.start + at
                )
