"""Every reader in process, against the frame that was saved."""

import json

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from service.api.body.upload import MEDIA_TYPES
from service.errors import RidgelineError
from service.formats.files import recognize
from service.formats.json.body import read_matrix
from tests.reading import read
from tests.saved_files import FILES, FRAME


@pytest.mark.parametrize("name", FILES)
def test_a_saved_file_reads_as_its_frame(name):
    file, media_type = FILES[name]
    assert recognize(file[:64]) == MEDIA_TYPES[media_type]
    found = read(file, MEDIA_TYPES[media_type], "price")
    found = {column.lower(): values for column, (_, values) in found.items()}
    assert list(found) == list(FRAME)
    for column in ("area", "rooms", "garden", "price"):
        assert_array_equal(found[column], FRAME[column].astype(float))
    assert found["city"] == FRAME.city.fillna("").tolist()
    assert found["sold"] == [day.toordinal() - 719163 for day in FRAME.sold]


@pytest.mark.parametrize("n", [3, 40_000])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_matrix_keeps_every_bit(n, indent):
    random = np.random.default_rng(n)
    X = random.normal(size=(n, 3)) * 10.0 ** random.integers(-30, 30, (n, 3))
    rows = X.tolist()
    rows[1][2], X[1, 2] = None, np.nan
    table = read_matrix(msgspec.Raw(json.dumps(rows, indent=indent).encode()), None, None, "")
    assert_array_equal(table.numbers, X)


@pytest.mark.parametrize("n", [3, 90_000])
@pytest.mark.parametrize(
    "number", ["1e", "--1", "1 2", "nul", "[1]", "+1", ".5", "01", "1.", "\x011"]
)
def test_what_is_no_json_number_is_refused_at_any_size(n, number):
    with pytest.raises(RidgelineError):
        read_matrix(msgspec.Raw(f"[{'[0.5],' * n}[{number}]]".encode()), None, None, "")
