"""The quick reader of records gives what the JSON library does, or gives way to it."""

import json

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from service.formats.hints import Hints
from service.formats.json import body
from service.formats.json.records import quick_records

HINTS = Hints(1 << 30, keep=["text"])


def records(n):
    random = np.random.default_rng(0)
    words = ["Bodø", 'a "b", {c}: \\', "", "12", "北京\n", None]
    return [
        {
            "x": None if at % 7 == 0 else random.normal() * 10.0 ** random.integers(-9, 20),
            'k"}': at,
            "text": words[at % 6] if at > n / 2 else None,
            "yes": [True, False, None][at % 3],
        }
        for at in range(n)
    ]


def assert_as_the_library(text, monkeypatch):
    """Returns whether the quick reader took it."""
    if (found := quick_records(msgspec.Raw(text), HINTS)) is None:
        return False
    monkeypatch.setattr(body, "_QUICK_BYTES", len(text))
    expected = body.read_data(msgspec.Raw(text), HINTS)
    assert (found.names, found.number_names) == (expected.names, expected.number_names)
    assert_array_equal(found.numbers, expected.numbers)
    assert found.others == expected.others
    assert pa.table(found.kept).to_pydict() == pa.table(expected.kept).to_pydict()
    return True


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"separators": ",:", "ensure_ascii": False}])
def test_records_of_one_shape_are_read_quickly(monkeypatch, style):
    assert assert_as_the_library(json.dumps(records(20_000), **style).encode(), monkeypatch)


@pytest.mark.parametrize("odd", [{"x": "1"}, {"x": [1]}, {"x": 2**60 + 1}, {"more": 1}, {"yes": 1}])
def test_other_records_are_left_to_the_library(odd):
    rows = records(30)
    rows[20] |= odd
    assert quick_records(msgspec.Raw(json.dumps(rows)), HINTS) is None


def test_damaged_text_is_never_read_differently(monkeypatch):
    random, whole = np.random.default_rng(0), json.dumps(records(8)).encode()
    taken = 0
    for _ in range(3000):
        text, at = bytearray(whole), random.integers(len(whole))
        text[at : at + random.integers(2)] = random.choice(
            list(b'"\\,:{}[]0.-+en \x01\xff'), 1
        ).tolist()
        taken += assert_as_the_library(bytes(text), monkeypatch)
    assert taken > 100
