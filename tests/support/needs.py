"""Things from outside that tests need. A test skips without one, and fails in CI."""

import os
import shutil
from pathlib import Path

import pytest


def lacking(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


def program(name, package=None):
    found = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    return found or lacking(f"{name}: apt-get install {package or name}")


def data_folder():
    folder = Path(os.environ.get("OFFNOMINAL_DATA", "OFFNOMINAL_DATA is not set"))
    if not folder.is_dir():
        lacking("the public data sets: set OFFNOMINAL_DATA as docs/benchmarks.md describes")
    return folder.resolve()
