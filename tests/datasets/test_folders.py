"""No part of a registered folder is left out or misread."""

from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.oracles import columns_of
from tests.server import codes

FRAME = pd.DataFrame(
    {"x": [1.0, 2, 3, 4, 5, 7], "g": [None, None, "a", "b", "a", "b"], "y": [1, 2, 4, 3, 6, 9]}
)


@pytest.fixture
def folder(server):
    (made := server.root / uuid4().hex).mkdir()
    return made


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(api, folder, log, name):
    (folder / log).parent.mkdir()
    (folder / log).touch()
    (folder / "data").mkdir()
    FRAME.to_parquet(folder / "data/0.parquet")
    for uri in (folder, folder / "data"):
        refusal = api.refused("/datasets", uri=str(uri))
        assert (refusal["code"], name in refusal["detail"]) == ("unsupported_table", True)


@pytest.mark.parametrize("empty_type", [pa.null(), pa.float64()])
def test_every_part_is_read_whatever_its_name_or_its_empty_columns(api, folder, empty_type):
    first = pa.table(FRAME[:2].reset_index(drop=True)).set_column(1, "g", pa.nulls(2, empty_type))
    pq.write_table(first, folder / "000000_0")
    FRAME[2:4].to_parquet(folder / "a.parquet.gzip", compression="gzip", index=False)
    FRAME[4:].to_parquet(folder / "b.parquet", index=False)
    (folder / "c.csv").write_text("x,g,y\n")
    table = {"dataset_id": api.ask("/datasets", uri=str(folder))["dataset_id"], "target": "y"}
    model = api.fit(**table)
    assert model["coefficients"] == pytest.approx(
        api.fit(data=columns_of(FRAME), target="y")["coefficients"]
    )
    assert "files_skipped" in codes(model)
    assert len(api.cv(**table, method="ridge", folds="loo")["folds"]) == 6
