import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from examples.plugin.offnominal_zscore import ZScore, ZScorer
from offnominal_detectors import conformance, registry
from offnominal_detectors.contract import Explanation, State
from offnominal_detectors.cuda_check import random_backbone

BUILT_IN = sorted(distribution("offnominal").entry_points.select(group=registry.GROUP).names)
QUICK = {
    "estimator": {"n_estimators": 20},
    "geotrans": {"size": 16, "steps": 40, "device": "cpu"},
    "patches": {"size": 64, "patches": 200, "device": "cpu"},
    "rapp": {"steps": 50},
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_conforms(name, tmp_path):
    options = dict(QUICK.get(name, {}))
    if name == "patches":
        save_file(random_backbone(), tmp_path / "model.safetensors")
        options["backbone"] = str(tmp_path)
    conformance.check(name, options)


def test_example_plugin_installs_is_found_and_conforms(tmp_path):
    # Building leaves files beside the source.
    source = shutil.copytree(Path(__file__).parents[2] / "examples/plugin", tmp_path / "source")
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)
    script = "from offnominal_detectors import conformance; conformance.check('zscore', {'steps': 8})"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(site)}, check=True)


def honest(scorer, X):
    return ZScorer.explain(scorer, X).blame.max(axis=1)


def learning(scorer, X):
    scorer._spread = scorer._spread * 1.1
    return honest(scorer, X)


def overwriting(scorer, X):
    scores = honest(scorer, X)
    X[:] = 0
    return scores


@pytest.mark.parametrize(
    ("method", "flawed", "rule"),
    [
        ("score", lambda scorer, X: -honest(scorer, X), "faults must score higher"),
        ("score", lambda scorer, X: list(honest(scorer, X)), "one finite float"),
        ("score", lambda scorer, X: honest(scorer, X) / len(X), "rest of its batch"),
        ("score", learning, "must not change the scorer"),
        ("score", overwriting, "must not change its input"),
        ("score", lambda scorer, X: honest(scorer, X) + 0 * X.sum(), "NaN must get a finite score"),
        ("score", lambda scorer, X: honest(scorer, np.nan_to_num(X)), "must not count against"),
        ("explain", lambda scorer, X: Explanation(np.ones((len(X), 1))), "a value a channel"),
    ],
)
def test_flawed_scorer_is_caught(method, flawed, rule):
    class Flawed(ZScore):
        def load(self, state, device="auto"):
            return type("Flawed", (ZScorer,), {method: flawed})(**state.arrays)

    with pytest.raises(conformance.NotConforming, match=rule):
        conformance.check(Flawed())


def test_state_that_needs_a_pickle_and_ignored_options_are_both_named():
    class Careless(ZScore):
        def fit(self, X, options, progress=None):
            return State({"model": object()}, {})

    with pytest.raises(conformance.NotConforming, match=r"unknown option\nwindows: the state must hold only"):
        conformance.check(Careless())
