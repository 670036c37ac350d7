"""Jobs, overload, deadlines and shutdown."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from service.jobs.runner import MAX_ATTEMPTS
from tests.oracles import problem
from tests.server import eventually, plain
from tests.server import problem as refusal

X, y = problem(300, 20)
QUICK = {"X": X, "y": y, "method": "lasso"}
# Hours of work from a small body, and a second or two of it.
ENDLESS = {
    "X": X,
    "y": y,
    "method": "elastic_net",
    "degree": 3,
    "interactions": True,
    "folds": "loo",
    "n_alphas": 1000,
}
SLOW = {"X": X, "y": y, "method": "lasso", "interactions": True, "folds": "loo"}


def is_idle(server):
    return psutil.Process(server.process.pid).cpu_percent(0.3) < 20


def test_results_errors_progress_and_cancel(servers, database_url):
    server = servers(database_url=database_url).start()
    api = server.api
    done = api.await_job(api.job("/cv", **QUICK))
    assert (done["status"], done["progress"]) == ("succeeded", 1)
    assert done["result"]["curves"] == api.cv(**QUICK)["curves"]
    assert api.delete(f"/jobs/{done['job_id']}").json() == done

    failed = api.await_job(api.job("/fit", "x,y\n1,2\n3\n", target="y"))
    assert (failed["status"], failed["error"]["line"]) == ("failed", 3)
    api.refused("/fit", headers={"prefer": "respond-async"}, alpah=1, **QUICK)

    running, waiting = api.job("/cv", **ENDLESS), api.job("/cv", **ENDLESS)
    eventually(lambda: 0 < api.get(f"/jobs/{running}").json()["progress"] < 1)
    assert [api.delete(f"/jobs/{job}").json()["status"] for job in (waiting, running)] == [
        "cancelled"
    ] * 2
    eventually(lambda: is_idle(server))
    assert api.get("/models").json()["total"] == 2


@pytest.mark.slow
def test_finished_jobs_expire(servers, database_url):
    api = servers(database_url=database_url, retention_seconds=1).start().api
    job = api.await_job(api.job("/fit", **QUICK))
    eventually(lambda: api.get(f"/jobs/{job['job_id']}").status_code == 404)
    assert api.get(f"/models/{job['result']['model_id']}").is_success


@pytest.mark.slow
def test_a_killed_replicas_job_finishes_on_the_other(servers, postgres):
    first = servers(folder="a", database_url=postgres, job_lease_seconds=2).start()
    job = first.api.job("/cv", **SLOW)
    first.api.await_job(job, ["running"])
    first.kill()
    finished = servers(folder="b", database_url=postgres).start().api.await_job(job)
    assert (finished["status"], finished["attempts"]) == ("succeeded", 2)


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_worker_fails(servers):
    server = servers(job_lease_seconds=1).start()
    job = server.api.job("/cv", **ENDLESS)
    for attempt in range(1, MAX_ATTEMPTS + 1):
        eventually(
            lambda attempt=attempt: server.api.get(f"/jobs/{job}").json()["attempts"] == attempt
        )
        server.kill()
        server.start()
    assert server.api.await_job(job)["error"]["code"] == "job_crashed"


def test_a_fit_stops_when_its_client_leaves(server):
    with pytest.raises(httpx.ReadTimeout):
        server.api.post("/cv", json=plain(ENDLESS), timeout=1)
    eventually(lambda: is_idle(server))


def test_overload_deadlines_and_memory(servers):
    limits = {
        "max_running_fits": 1,
        "max_waiting_fits": 1,
        "fit_timeout_seconds": 2,
        "max_memory_bytes": 300 << 20,
    }
    api = servers(max_queued_jobs=1, **limits).start().api
    model = api.fit(**QUICK)
    with ThreadPoolExecutor(8) as pool:
        fits = [pool.submit(api.send_table, "/cv", **ENDLESS) for _ in range(8)]
        assert len(api.predict(model, X=X)["predictions"]) == 300
        replies = [fit.result() for fit in fits]
    assert (
        sorted(reply.json()["code"] for reply in replies)
        == ["deadline_exceeded"] * 2 + ["too_many_fits"] * 6
    )
    assert all(reply.headers["retry-after"] for reply in replies)
    assert (
        api.refused("/fit", status=413, X=X, y=y, degree=5, interactions=True)["code"]
        == "not_enough_memory"
    )
    api.job("/cv", **ENDLESS)
    full = api.send_table("/cv", headers={"prefer": "respond-async"}, **QUICK)
    assert refusal(full, 429)["code"] == "too_many_jobs"


@pytest.mark.slow
def test_sigterm_finishes_requests_and_hands_jobs_back(servers):
    server = servers(drain_seconds=20).start()
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(server.api.cv, **SLOW)
        eventually(lambda: not is_idle(server) or fit.done())
        server.process.terminate()
        model = fit.result()["model"]
    server.process.wait(30)
    server.env["RIDGELINE_DRAIN_SECONDS"] = "1"
    job = server.start().api.job("/cv", **ENDLESS)
    server.api.await_job(job, ["running"])
    server.process.terminate()
    server.process.wait(30)
    server.start().api.await_job(job, ["running"])
    time.sleep(0.3)
    assert server.api.get(f"/jobs/{job}").json()["attempts"] == 1
    assert server.api.get(f"/models/{model['model_id']}").is_success


@pytest.mark.slow
def test_different_kinds_of_fit_run_side_by_side(api):
    X, y = problem(3000, 50)
    with ThreadPoolExecutor(2) as pool:
        resampling = pool.submit(api.ask, "/bias-variance", X=X, y=y, resamples=2000)
        while not resampling.done():
            assert api.cv(X=X, y=y, degree=2, method="ols")["model"]
        assert resampling.result()["variance"] > 0


@pytest.mark.slow
def test_a_job_that_never_gets_its_memory_fails_in_the_end(servers):
    script = (
        "from service import cli; from service.jobs import runner\n"
        "def fail(*_): raise MemoryError\n"
        "runner.perform_upload, runner._RETRY_SECONDS = fail, 0.01; cli.main()"
    )
    api = servers(command=[sys.executable, "-c", script]).start().api
    job = api.await_job(api.job("/fit", **QUICK))
    assert (job["status"], job["attempts"]) == ("failed", MAX_ATTEMPTS)
