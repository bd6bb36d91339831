import pytest
from safetensors.numpy import save_file

from offnominal_detectors import GeoTrans, PatchMemory
from offnominal_detectors.cuda_check import random_backbone
from offnominal_detectors.vision.simulated import brackets


@pytest.fixture(scope="session")
def good():
    return brackets(40, 72, 96)


@pytest.fixture(scope="session", params=["geotrans", "patches"])
def model(request, good, tmp_path_factory):
    """Each estimator, fitted. The backbone's folder is gone by the time that it scores."""
    if request.param == "geotrans":
        return GeoTrans(size=16, steps=40, device="cpu").fit(good)
    weights = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    save_file(random_backbone(), weights)
    fitted = PatchMemory(backbone=str(weights.parent), size=80, patches=300, device="cpu").fit(good)
    weights.unlink()
    return fitted
