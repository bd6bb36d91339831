import re
import subprocess
import sys

from tests.support.cameras import install


def test_it_prints_one_line_with_the_rate_and_the_wait(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    command = [sys.executable, "-m", "offnominal_agent.demo.camera_rate", "--detector", "template"]
    options = ["--options", '{"cells": 8}', "--seconds", "0.1"]
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    line = r"template on cpu: [\d.]+ frames a second, and [\d.]+ ms for a lone frame\n"
    assert re.fullmatch(line, done.stdout), done.stderr
