import time

import pytest
from starlette.testclient import TestClient

from offnominal_agent.web.app import create_app
from tests.agent.web.desk import Desk, chromium, tab


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    with made.database:
        yield made


@pytest.fixture
def client(desk):
    app = create_app(lambda: desk.config, lambda: desk.status)
    with TestClient(app, base_url="http://127.0.0.1:8750") as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(desk, browser):
    with desk.serving() as address, tab(browser, base_url=address) as opened:
        # With a route from the start, none that is added later depends on interception coming on in time.
        opened.route("**/never-asked-for", lambda route: route.abort())
        yield opened


@pytest.fixture
def in_berlin():
    """The box's time zone is an hour ahead of UTC in winter."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()
