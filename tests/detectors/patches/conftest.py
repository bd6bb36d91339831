import pytest

from tests.support.cameras import untrained_backbone


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    return untrained_backbone(tmp_path_factory.mktemp("backbone"))
