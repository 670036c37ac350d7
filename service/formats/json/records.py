"""Long lists of records that all have the same keys, read without a Python object for each value.

The text between the values of the first record is a template that every record must repeat.
Whatever does not is left to the JSON library, which alone decides on refusals.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Floats, Ints
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.formats.json.matrix import copy_number
from service.limits import check_shape
from service.runtime.kernels import BYTES, INDEX, INT, kernel
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.table import Table

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_MEMBER = re.compile(rb"([\s,\[{}]*+%b\s*+:\s*+)(?:%b|[\w.+-]++)" % (_STRING, _STRING))
_END = re.compile(rb"\s*\}\s*\]")
_PIECE_BYTES = 1 << 19
# What a cell is. A column's are joined by `|`.
_NULL, _NUMBER, _TEXT, _BOOLEAN, _ESCAPED = 0, 1, 2, 4, 8
_QUOTE, _BACKSLASH, _SPACE, _ZERO, _NINE = b'"\\ 09'
_WORDS = np.frombuffer(b"nulltruefalsenan", np.uint8).copy()
_WORD_ENDS = np.array([0, 4, 8, 13, 16])


class _Piece(NamedTuple):
    numbers: Floats  # (rows, keys)
    kinds: np.ndarray  # (keys,)
    texts: dict[int, pa.Array]


def quick_records(data: msgspec.Raw, hints: Hints) -> Table | None:
    """None unless each key holds only numbers, only text or only booleans, beside nulls."""
    view = memoryview(data)
    if (template := _template(view)) is None:
        return None
    keys, gaps, start = template
    # Room for as many records as could fit. Only the part that is filled takes memory.
    matrix = np.empty((len(view) // (sum(map(len, gaps)) + len(keys)) + 1, len(keys)))
    kinds, texts, n_rows = np.zeros(len(keys), np.uint8), [], 0
    try:
        for piece in parallel_map(_converted, _scanned(view, gaps, start)):
            first, n_rows = n_rows, n_rows + len(piece.numbers)
            check_shape(n_rows, len(keys), hints.max_cells)
            claim_memory(piece.numbers.nbytes + sum(each.nbytes for each in piece.texts.values()))
            matrix[first:n_rows] = piece.numbers
            kinds |= piece.kinds & ~np.uint8(_ESCAPED)
            texts.append((piece.texts, n_rows - first))
    except (pa.ArrowInvalid, msgspec.DecodeError, _IrregularError):
        return None
    names, numeric, others = named_columns(keys), [], {}
    for at, name in names.items():
        if kinds[at] == _TEXT or (kinds[at] == _BOOLEAN and not hints.keeps(name)):
            others[name] = pa.chunked_array(
                [own.get(at) or pa.nulls(height, pa.large_string()) for own, height in texts]
            )
        elif kinds[at] <= _NUMBER and not (hints.wants_text(name) or hints.keeps(name)):
            numeric.append(at)
        else:
            return None
    matrix = matrix[:n_rows]
    if len(numeric) < len(keys):
        claim_memory(8 * n_rows * len(numeric))
        matrix = matrix.take(numeric, 1)
    positions = {names[at]: place for place, at in enumerate(numeric)}
    kept = {name: column for name, column in others.items() if hints.keeps(name)}
    return Table(list(names.values()), matrix, positions, others, kept=kept)


class _IrregularError(Exception):
    pass


def _template(view: memoryview) -> tuple[list[str], list[bytes], int] | None:
    """The keys, the text that follows each one's value, and where the first value starts."""
    members, end = list[re.Match[bytes]](), 0
    while member := _MEMBER.match(view[:_PIECE_BYTES], end):
        members.append(member)
        end = member.end()
        if len(members) > 1 and member[1].lstrip().startswith(b"}"):
            break
    try:
        first, second = msgspec.json.decode(bytes(view[:end]) + b"}]", type=list[dict[str, Any]])
    except (msgspec.DecodeError, ValueError):
        return None
    if len(first) != len(members) - 1 or list(second) != list(first)[:1]:
        return None
    return list(first), [member[1] for member in members[1:]], members[0].end(1)


def _scanned(view: memoryview, gaps: list[bytes], at: int) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The cells of some records at a time, and the kind of each."""
    text, between = np.frombuffer(view, np.uint8), np.frombuffer(b"".join(gaps), np.uint8)
    ends, is_last = np.cumsum([0, *map(len, gaps)]), False
    while not is_last:
        cells, offsets, kinds, at, is_last = _cells(text, at, between, ends)
        if at < 0 or (is_last and not _END.fullmatch(view, at)):
            raise _IrregularError
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(cells)]
        yield (
            pa.Array.from_buffers(pa.large_string(), len(kinds), buffers),
            kinds.reshape(-1, len(gaps)),
        )


def _converted(scanned: tuple[pa.Array, np.ndarray]) -> _Piece:
    cells, kinds = scanned
    by_key, width, texts = np.bitwise_or.reduce(kinds), kinds.shape[1], {}
    for at in np.flatnonzero(by_key > _NUMBER).tolist():
        column = cells.take(pa.array(np.arange(at, len(cells), width), mask=kinds[:, at] == _NULL))
        column.validate(full=True)
        texts[at] = _unescaped(column) if by_key[at] & _ESCAPED else column
    if texts:
        cells = pc.if_else(kinds.ravel() > _NUMBER, pa.scalar("nan", pa.large_string()), cells)
    numbers = cells.cast(pa.float64()).to_numpy().reshape(kinds.shape)
    if np.isinf(numbers).any():
        raise _IrregularError
    return _Piece(numbers, by_key, texts)


def _unescaped(column: pa.Array) -> pa.Array:
    coded = column.dictionary_encode()
    words = msgspec.json.decode('["' + '","'.join(coded.dictionary.to_pylist()) + '"]')
    return pa.array(words, pa.large_string()).take(coded.indices)


@kernel(lean=True)
def _has(text: np.ndarray, at: int, words: np.ndarray, start: int, stop: int) -> bool:
    if at + stop - start > len(text):
        return False
    differs = False
    for step in range(stop - start):
        differs |= text[np.uint64(at + step)] != words[np.uint64(start + step)]
    return not differs


@kernel(lean=True)
def _copy_value(text: np.ndarray, at: int, out: np.ndarray, size: int) -> tuple[int, int, int]:
    """Where it ends in `text` and in `out`, and its kind. The first is negative for no value."""
    if text[at] == _QUOTE:
        kind, is_escaped = _TEXT, False
        for end in range(at + 1, len(text)):
            c = text[np.uint64(end)]
            out[np.uint64(size + end - at - 1)] = c
            if c == _QUOTE and not is_escaped:
                return end + 1, size + end - at - 1, kind
            if c < _SPACE:
                break
            is_escaped = c == _BACKSLASH and not is_escaped
            kind = _TEXT | _ESCAPED if is_escaped else kind
        return -1, size, kind
    end = copy_number(text, at, out, size)
    if end > at:
        # As a float, a long identifier would lose its last digits.
        is_long = end - at > 15
        for place in range(at + 1, end if is_long else at):
            if not _ZERO <= text[place] <= _NINE:
                is_long = False
                break
        return -1 if is_long else end, size + end - at, _NUMBER
    for word in range(3):
        start, stop = _WORD_ENDS[word], _WORD_ENDS[word + 1]
        if _has(text, at, _WORDS, start, stop):
            first, last = (start, stop) if word else (_WORD_ENDS[3], _WORD_ENDS[4])
            for step in range(last - first):
                out[size + step] = _WORDS[first + step]
            return at + stop - start, size + last - first, _BOOLEAN if word else _NULL
    return -1, size, _NULL


@kernel(BYTES, INT, BYTES, INDEX)
def _cells(
    body: np.ndarray, at: int, between: np.ndarray, ends: Ints
) -> tuple[np.ndarray, Ints, np.ndarray, int, bool]:
    """Whole records from `at`: the cells' text, offsets and kinds; then where they end, which is
    negative if anything is amiss, and whether no record follows."""
    text, width = body[: at + 2 * _PIECE_BYTES], len(ends) - 1
    out, kinds = np.empty(2 * _PIECE_BYTES, np.uint8), np.empty(_PIECE_BYTES, np.uint8)
    offsets, size, count, stop = np.empty(_PIECE_BYTES + 1, np.int64), 0, 0, at + _PIECE_BYTES
    offsets[0], is_last = 0, False
    while 0 <= at < stop and not is_last:
        for key in range(width):
            at, size, kind = _copy_value(text, at, out, size) if at < len(text) else (-1, 0, 0)
            kinds[count], offsets[count + 1], count = kind, size, count + 1
            if at >= 0 and _has(text, at, between, ends[key], ends[key + 1]):
                at += ends[key + 1] - ends[key]
            else:
                at, is_last = at if key == width - 1 else -1, True
                break
    return out[:size], offsets[: count + 1], kinds[:count], at, is_last
