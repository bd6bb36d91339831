"""Networks on a CPU, run by ONNX Runtime with no torch."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import GRAPH, Engine, Network, Weights, Work
from offnominal_detectors.vision.frames import mean_of_highest, planes


class OnnxEngine(Engine):
    device = "cpu"
    xp = np

    def put(self, array: Array) -> Array:
        return array

    def get(self, tensor: Array) -> Array:
        return tensor

    def planes(self, frames: Array, height: int, width: int) -> Array:
        return planes(frames, height, width).astype(np.float32)

    def mean_of_highest(self, values: Array, count: int) -> Array:
        return mean_of_highest(values, count)

    def batched(self, work: Work, pixels: int) -> Callable[[Array], Array]:
        # One frame's activations stay in the cache, so a larger batch gains nothing.
        return lambda frames: np.concatenate([work(frame[None]) for frame in frames])

    def _compile(self, network: Network, weights: Weights) -> Work:
        model = onnx.load_from_string(_graph(network, weights).tobytes())
        for tensor in model.graph.initializer:
            if tensor.name in weights:
                tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))
        session = _session(model.SerializeToString())
        return lambda images: session.run(None, {"images": np.ascontiguousarray(images)})[0]


def _graph(network: Network, weights: Weights) -> Array:
    """A model that is still being fitted holds none, and nor does one from a bundle of format 1 or 2."""
    if GRAPH in weights:
        return weights[GRAPH]
    from offnominal_detectors.vision.modules import exported

    return exported(network)


def _session(model: bytes) -> Any:
    # Read when the library loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # NumPy works between the passes, on the same cores, so idle threads must sleep.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
