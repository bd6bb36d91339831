import pytest
from hypothesis import HealthCheck, settings

from tests.support.needs import data_folder

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    return data_folder()
