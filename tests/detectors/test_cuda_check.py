import subprocess
import sys

import pytest

from offnominal_detectors import cuda_check
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.vision.engine import engine_for
from offnominal_detectors.vision.simulated import brackets
from offnominal_detectors.vision.torch_engine import TorchEngine


class Drifting(TorchEngine):
    def get(self, tensor):
        return 1.1 * super().get(tensor)


def test_without_a_gpu_the_check_fails_and_says_why(monkeypatch):
    monkeypatch.setattr("sys.argv", ["cuda_check"])
    monkeypatch.setattr(cuda_check, "cuda_devices", lambda: 0)
    with pytest.raises(SystemExit, match=r"Nothing was checked.*no CUDA device"):
        cuda_check.main()


@pytest.mark.parametrize(("device", "passes"), [(TorchEngine("cpu"), True), (Drifting("cpu"), False)])
def test_check_fails_a_device_that_disagrees_with_the_cpu(device, passes, capsys):
    quick = cuda_check.patches_case(PatchOptions(preset="fast", size=64, patches=100))
    frames = brackets(12, 64, 64)
    assert cuda_check.check(quick, device, engine_for("cpu"), frames[:10], frames[10:]) is passes
    assert ("FAILED scores differ" in capsys.readouterr().out) is not passes


def test_it_needs_only_the_libraries_that_the_manual_lists():
    code = "import sys; sys.modules['msgspec'] = None; import offnominal_detectors.cuda_check"
    subprocess.run([sys.executable, "-c", code], check=True)
