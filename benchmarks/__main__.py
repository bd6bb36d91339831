"""Runs the benchmarks one after another: python -m benchmarks [NAME...]."""

import os
import subprocess
import sys

SPEED = ("live", "payloads", "commands", "pages", "detectors", "kernel_speed")
SENSORS = ("plants", "attention", "skab", "tep", "attribution", "loop")
VECTORS = ("rapp_paper", "adbench", "rejection", "uci", "cwru")
IMAGES = ("defects", "cameras", "fashion")
# These take options or half an hour, and so are run by name: faults, soak, patchcore_peer.


def main():
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    failed = [
        name
        for name in sys.argv[1:] or (*SPEED, *SENSORS, *VECTORS, *IMAGES)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=one_thread).returncode
    ]
    if failed:
        sys.exit(f"These did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
