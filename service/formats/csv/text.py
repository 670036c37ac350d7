"""A text file as blocks of UTF-8, whatever it was saved in."""

import codecs
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import chardet

Opener = Callable[[], BinaryIO]

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True)
class Text:
    open_file: Opener
    encoding: str

    @classmethod
    def of(cls, open_file: Opener, charset: str | None) -> "Text":
        if charset:
            return cls(open_file, charset)
        with open_file() as file:
            # Plain ASCII reads the same in UTF-8 and Windows-1252, so it would tell nothing.
            blocks = iter(partial(file.read, _SAMPLE_BYTES), b"")
            sample = next((block for block in blocks if not block.isascii()), b"")
            file.seek(0)
            found = chardet.detect(sample or file.read(64), include_encodings=_ENCODINGS)
        return cls(open_file, codecs.lookup(found["encoding"] or "utf-8").name)

    def characters(self) -> io.TextIOWrapper:
        """Bytes that are not in the encoding pass through, to be refused by their line."""
        encoding = self.encoding.removesuffix("-sig")
        return io.TextIOWrapper(self.open_file(), encoding, "surrogateescape", newline="")

    def blocks(self, skip: str, size: int) -> Iterator[bytes]:
        """What follows the text `skip`."""
        if self.encoding.startswith("utf-8"):
            with self.open_file() as raw:
                raw.seek(len(skip.encode(errors="surrogateescape")))
                yield from iter(partial(raw.read, size), b"")
            return
        with self.characters() as file:
            file.read(len(skip))
            while block := file.read(size):
                yield block.encode(errors="surrogateescape")
