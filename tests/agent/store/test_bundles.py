from urllib.parse import quote

import pytest

from offnominal_agent.config import Config
from offnominal_agent.runtime.watchdog import Guard
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.store.backup import back_up, restore
from offnominal_agent.store.bundles import Bundles
from tests.agent.runtime.rig import install
from tests.support import plant

ASSETS = ["ж" * 54, "ж" * 54 + "2", "🏭" * 256, "../..", "a/b", "a%2Fb", "a\0\r\n", "x" * 249, "x" * 250]


@pytest.mark.parametrize("monitor", ["fleet", "Ж" * 64], ids=["short", "long"])
def test_any_asset_shares_its_monitors_model_and_can_have_its_own(tmp_path, pump_model, monitor):
    data_dir, names = tmp_path / "data", [f"{monitor}.{asset}" for asset in ASSETS]
    cache = ModelCache(Config(data_dir=data_dir, monitors={monitor: plant.monitor()}), Guard())
    install(data_dir, pump_model, monitor)
    shared, _ = cache.current(monitor)
    assert shared and {cache.current(name) for name in names} == {(shared, None)}

    install(data_dir, pump_model, *names)
    assert len({shared, *(cache.current(name)[0] for name in names)}) == len(names) + 1
    back_up(data_dir, backup := tmp_path / ("b" * 251 + ".zip"))
    (tmp_path / "restored").mkdir()
    restore(backup, tmp_path / "restored")
    assert Bundles.names(tmp_path / "restored") == sorted([monitor, *names])


def test_a_name_that_fits_is_the_folders_own(tmp_path):
    name = "fleet." + "ж" * 41 + "abc"
    assert Bundles(tmp_path, name).folder.name == quote(name) and len(quote(name)) == 255
