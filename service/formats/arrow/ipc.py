"""Arrow's stream and file formats."""

import struct
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from service.formats.arrow.tables import reading
from service.limits import body_too_large, check_shape
from service.runtime.work import checkpoint, claim_memory

FILE_MAGIC, STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"


def ipc_batches(file: pa.NativeFile, max_bytes: int, whole: bool) -> Iterator[pa.Table]:
    """At least one. `whole` says that the caller keeps them all, and not just the latest."""
    with reading("The Arrow body"):
        is_file = file.read_at(6, 0) == FILE_MAGIC
        file.seek(0)
        messages = _listed_messages(file) if is_file else pa.ipc.MessageReader.open_stream(file)
        sizes = defaultdict(list)
        for message in messages:
            if message.type in ("dictionary", "record batch"):
                sizes[message.type].append(_decoded_size(message))
        # The batch before is still held while one is decoded.
        held = sum(sizes["dictionary"]) + sum(sorted(sizes["record batch"])[0 if whole else -2 :])
        if held > max_bytes:
            raise body_too_large(max_bytes)
        claim_memory(held)
        file.seek(0)
        reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
        check_shape(0, len(reader.schema))
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        is_empty = True
        for batch in batches:
            checkpoint()
            batch.validate(full=True)
            is_empty = False
            yield pa.Table.from_batches([batch])
        if is_empty:
            yield reader.schema.empty_table()


def _listed_messages(file: pa.NativeFile) -> Iterator[pa.ipc.Message]:
    """Those in a file's footer. Polars does not lay them out as a stream."""
    (length,) = struct.unpack("<I", file.read_at(4, max(0, file.size() - 10)))
    footer = memoryview(file.read_at(min(length, file.size()), max(0, file.size() - 10 - length)))
    for number in (2, 3):  # Dictionaries, then record batches.
        for offset, _, _ in _vector(footer, _field(footer, _root(footer), number), "<qqq"):
            file.seek(offset)
            yield pa.ipc.read_message(file)


def _decoded_size(message: pa.ipc.Message) -> int:
    """What a compressed message expands to. The library would allocate that before saying."""
    metadata, body = memoryview(message.metadata), memoryview(message.body)
    batch = _field(metadata, _root(metadata), 2)
    if message.type == "dictionary":
        batch = _field(metadata, batch, 1)
    if not _field(metadata, batch, 3):
        return 0
    spans = _vector(metadata, _field(metadata, batch, 2), "<qq")
    # Each compressed buffer begins with its full length.
    return sum(max(size, struct.unpack_from("<q", body, at)[0]) for at, size in spans if size)


def _root(data: memoryview) -> int:
    return int(struct.unpack_from("<I", data)[0])


def _vector(data: memoryview, at: int, form: str) -> Iterator[tuple[int, ...]]:
    count = struct.unpack_from("<I", data, at)[0] if at else 0
    return struct.iter_unpack(form, data[at + 4 : at + 4 + count * struct.calcsize(form)])


def _field(data: memoryview, table: int, number: int) -> int:
    """Where a FlatBuffers table's field points, or 0 if it is not set."""
    slots = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, slots)[0]:
        return 0
    offset = struct.unpack_from("<H", data, slots + 4 + 2 * number)[0]
    return int(offset and table + offset + struct.unpack_from("<I", data, table + offset)[0])
