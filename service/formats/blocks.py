"""Going through a file a block at a time, so that the work can be stopped between blocks."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, BinaryIO

import numpy as np

from service.errors import UnreadableError
from service.limits import body_too_large
from service.runtime.work import checkpoint

GZIP_MAGIC = b"\x1f\x8b"

_BLOCK = 1 << 20


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    for block in iter(partial(file.read, _BLOCK), b""):
        checkpoint()
        yield block


def count_byte(data: Any, character: str) -> int:
    """In steps, because `bytes.count` would hold the interpreter throughout."""
    text, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(text[at : at + step] == ord(character)))
        for at in range(0, len(text), step)
    )


def inflated(file: BinaryIO, max_bytes: int) -> Iterator[bytes]:
    """From gzip or from zlib, which HTTP calls deflate. Several streams may follow each other."""
    size, stream, data = 0, None, b""
    try:
        while (data := data or file.read(_BLOCK)) or (stream and not stream.eof):
            checkpoint()
            if stream is None or stream.eof:
                if not (data := data.lstrip(b"\0")):  # Tape archives pad with zeros.
                    continue
                stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
            block = stream.decompress(data, _BLOCK)
            if not (block or data or stream.eof):
                raise zlib.error
            data, size = (
                stream.unused_data if stream.eof else stream.unconsumed_tail,
                size + len(block),
            )
            if size > max_bytes:
                raise body_too_large(max_bytes)
            yield block
    except zlib.error:
        raise UnreadableError(
            "unreadable_file", "The compressed data is damaged or cut short."
        ) from None
