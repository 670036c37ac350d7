"""The errors that a request cannot cheaply provoke, raised in process."""

import numpy as np
import pytest

from service.api.problems import problem_of
from service.datasets import locations, parts
from service.datasets.contents import Contents, Part
from service.errors import RidgelineError
from service.formats.hints import Hints
from service.formats.tensors import Tensor
from service.runtime.capacity import Capacity, Ticket
from service.solver.penalized.active_set import active_set_path
from service.solver.penalty import Penalty
from tests.server import eventually


def refusal(act, *arguments):
    with pytest.raises(RidgelineError) as caught:
        act(*arguments)
    found = problem_of(caught.value)
    return found.status, found.code


def test_a_bug_is_a_500_that_does_not_quote_its_message():
    found = problem_of(ValueError("a private cell"))
    assert (found.status, found.code) == (500, "internal_error")
    assert "private" not in found.detail


def test_memory_that_others_hold_is_free_once_they_end():
    capacity = Capacity(1, 0, 100 << 20)
    first, second = Ticket(capacity), Ticket(capacity)
    first.claim(60 << 20)
    assert refusal(second.claim, 60 << 20) == (503, "memory_busy")
    first.close()
    second.claim(60 << 20)
    assert refusal(second.claim, 60 << 20) == (413, "not_enough_memory")
    capacity.stop()


def test_a_solve_that_leaves_float64_is_refused():
    gram, target, zeros = np.ones((2, 2)), np.array([np.inf, -1.0]), np.zeros(2)
    lasso = Penalty(zeros + 1, zeros, zeros, zeros + 1)
    found = refusal(active_set_path, gram, target, lasso, np.array([0.1]), zeros, 1.0)
    assert found == (422, "not_converged")


def test_a_folder_of_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(locations, "_MAX_PARTS", 2)
    for name in "abc":
        (tmp_path / f"{name}.parquet").touch()
    assert refusal(locations.stamp_parts, str(tmp_path), [str(tmp_path)]) == (413, "too_many_parts")


def test_a_dataset_too_large_to_load_is_refused_unread():
    contents = Contents([Part("", [10**9])], {"x": "number"}, [], None)
    source = parts.PartsSource("nowhere", contents, Hints(1))
    assert refusal(source.load, ["x"], "It is needed whole") == (413, "cannot_stream")


def test_a_tensor_that_does_not_fit_its_shape():
    assert refusal(Tensor("x", [3], "FP64", [1.0]).values) == (422, "invalid_tensor")


def test_a_file_that_is_no_longer_kept_is_logged_as_that(server):
    assert server.api.get("/ui/uploads/u_0").status_code == 404
    assert eventually(lambda: '"upload_not_found"' in server.log.read_text())
