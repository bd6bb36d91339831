"""The package as users get it, away from the checkout. It borrows this environment's dependencies."""

import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_up_to_its_first_alarm(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True
    )
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    where = [python, "-c", "import offnominal_agent; print(offnominal_agent.__file__)"]
    assert str(packages) in subprocess.check_output(where, cwd=tmp_path, text=True)
    demo = [tmp_path / "venv/bin/offnominal", "demo", "--seconds", "22"]
    done = subprocess.run(demo, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Review page: http://127.0.0.1:" in done.stdout
    assert "anomaly on pump: flow_l_min" in done.stdout
    assert re.search(r"fans.south climbs to \d+: .*bearing_temp", done.stdout)
