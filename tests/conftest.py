import os
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest
from sqlalchemy import make_url

from tests.server import Server


def need(value, what):
    """Skip for want of something outside the project, except in CI."""
    if not value:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return value


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    roots = tmp_path_factory.mktemp("roots")
    with Server(tmp_path_factory.mktemp("server"), data_roots=roots / "allowed") as running:
        running.root = roots / "allowed"
        running.root.mkdir()
        yield running
        assert "unexpected error" not in running.log.read_text(), running.log.read_text()[-3000:]


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture
def servers(tmp_path):
    """Makes servers of a test's own, not yet started, and stops them afterwards."""
    made = []

    def make(*arguments, folder="one", **settings):
        made.append(Server(tmp_path / folder, *arguments, **settings))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("RIDGELINE_REFERENCE_DATA")
    return Path(need(folder and Path(folder).is_dir() and folder, "RIDGELINE_REFERENCE_DATA"))


@pytest.fixture
def postgres():
    """The URL of a new, empty database."""
    admin = need(os.environ.get("RIDGELINE_TEST_POSTGRES"), "RIDGELINE_TEST_POSTGRES")
    name = f"test_{uuid4().hex}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield make_url(admin).set(database=name).render_as_string(hide_password=False)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow checks")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("thorough"):
        pytest.skip("slow: run with --thorough")
