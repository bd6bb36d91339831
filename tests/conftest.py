import pytest
from hypothesis import HealthCheck, settings

from offnominal_agent.store.bundles import Bundles
from tests.support import plant
from tests.support.commands import PUMP
from tests.support.models import fit_model
from tests.support.needs import data_folder
from tests.support.services import Mosquitto, Site

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    return data_folder()


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as running:
        yield running


@pytest.fixture
def site(tmp_path, broker):
    """An empty site whose config will point at a running broker."""
    with Site(tmp_path / "site", broker.url) as made:
        yield made


@pytest.fixture(scope="session")
def pump_model():
    """RaPP with its defaults, on the simulated pump of tests/support/plant.py."""
    return fit_model(plant.monitor(), [plant.samples(plant.readings(3000))])


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """The current folder, with a config for one pump."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "offnominal.toml").write_text(PUMP)
    return tmp_path


@pytest.fixture
def pump_bundles(workdir, pump_model):
    bundles = Bundles(workdir / "data", "pump")
    bundles.activate(bundles.save(pump_model).version)
    return bundles
