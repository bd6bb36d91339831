"""Networks on a CPU: written out as an ONNX graph and run by ONNX Runtime, with no torch."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import NORM_EPSILON, NORM_PARTS, Engine, Network

_OPSET = 17
_IR_VERSION = 8


class OnnxEngine(Engine):
    device = "cpu"
    # One frame's activations stay in the cache, so a larger batch gains nothing.
    batch = 1
    xp = np

    def put(self, array: Array) -> Array:
        return array

    def get(self, tensor: Array) -> Array:
        return tensor

    def compile(self, network: Network, weights: Mapping[str, Array]) -> Callable[[Array], list[Array]]:
        session = _session(_Graph(weights).model(network))
        return lambda images: session.run(None, {"images": images})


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


class _Graph:
    """`Layers` that record ONNX nodes. ONNX Runtime then folds the norms into the convolutions."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._weights = {**weights, "twice": np.array([1, 1, 2, 2], np.float32)}
        self._nodes: list[NodeProto] = []

    def model(self, network: Network) -> bytes:
        outputs = network(self, "images")
        read = {name for node in self._nodes for name in node.input}
        weights = [
            numpy_helper.from_array(self._weights[name], name) for name in self._weights if name in read
        ]
        floats = partial(helper.make_tensor_value_info, elem_type=TensorProto.FLOAT)
        graph = helper.make_graph(
            self._nodes,
            "network",
            [floats("images", shape=["n", "channels", "h", "w"])],
            [floats(name, shape=None) for name in outputs],
            weights,
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        model: bytes = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION
        ).SerializeToString()
        return model

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def conv(self, x: str, name: str, width: int, stride: int = 1, kernel: int = 3) -> str:
        return self._node("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[kernel // 2] * 4)

    def norm(self, x: str, name: str) -> str:
        parts = [f"{name}.{part}" for part in NORM_PARTS]
        return self._node("BatchNormalization", x, *parts, epsilon=NORM_EPSILON)

    def linear(self, x: str, name: str, width: int) -> str:
        return self._node("Gemm", x, f"{name}.weight", f"{name}.bias", transB=1)

    def relu(self, x: str) -> str:
        return self._node("Relu", x)

    def add(self, x: str, y: str) -> str:
        return self._node("Add", x, y)

    def flatten(self, x: str) -> str:
        return self._node("Flatten", x)

    def max_pool(self, x: str) -> str:
        return self._node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def smooth(self, x: str) -> str:
        return self._node("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)

    def global_mean(self, x: str) -> str:
        return self.flatten(self._node("GlobalAveragePool", x))

    def double(self, x: str) -> str:
        return self._node("Resize", x, "", "twice", mode="linear")
