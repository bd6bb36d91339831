import pytest
from starlette.testclient import TestClient

from offnominal_agent.web.app import create_app
from tests.agent.web.desk import Desk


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
