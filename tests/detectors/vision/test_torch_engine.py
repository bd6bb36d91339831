"""The code that runs on CUDA, as far as a CPU can run it."""

import contextlib
import gc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from offnominal_detectors.vision import cuda_graphs
from offnominal_detectors.vision.frames import planes
from offnominal_detectors.vision.simulated import brackets
from offnominal_detectors.vision.torch_engine import TorchEngine

SIDES = st.integers(1, 90)


@given(SIDES, SIDES, SIDES, SIDES, st.sampled_from([(), (3,)]))
def test_resizing_on_the_device_gives_pillows_pixels(height, width, new_height, new_width, colours):
    frames = np.random.default_rng(0).integers(0, 256, (2, height, width, *colours), np.uint8)
    engine = TorchEngine("cpu")
    found = engine.get(engine.planes(engine.put(frames), new_height, new_width))
    assert (found == planes(frames, new_height, new_width)).all()


class Replaying(TorchEngine):
    """As a CUDA graph does, each replay overwrites one result."""

    def _record(self, work):
        result = work()
        return lambda: result.copy_(work())


@given(st.lists(st.integers(1, 150), min_size=1, max_size=4))
def test_a_batch_is_the_least_power_of_two_that_holds_the_load(loads):
    sizes = []
    run = Replaying("cpu").batched(lambda frames: sizes.append(len(frames)) or 2 * frames[:, 0], pixels=100)
    for load in loads:
        frames = np.random.default_rng(load).random((load, 3))
        assert run(frames).tolist() == (2 * frames[:, 0]).tolist()
        last = (load - 1) % 64 + 1
        assert last <= sizes[-1] < 2 * last


def test_large_frames_go_in_small_batches():
    sizes = []
    TorchEngine("cpu").batched(lambda frames: sizes.append(len(frames)) or frames, 1400**2)(np.zeros((5, 1)))
    assert sizes == [2, 2, 1]


class Blind(TorchEngine):
    """Its tensors hold no values, so whatever would break a graph's recording raises."""

    is_recording = False

    def put(self, array):
        assert not self.is_recording, "an array was sent to the device during a recording"
        return super().put(array)

    def get(self, tensor):
        return np.ones(tensor.shape, np.float32)

    def _record(self, work):
        work()
        self.is_recording = True
        result = work()
        self.is_recording = False
        return lambda: result


def test_scoring_neither_reads_from_the_device_nor_writes_to_it_while_it_is_recorded(model):
    scorer = type(model._scorer())(model.state_, Blind("meta"))
    assert scorer.score(brackets(3, 72, 96)).shape == (3,)
    with pytest.raises((RuntimeError, NotImplementedError)):
        Blind("meta").batched(lambda frames: frames * frames.max().item(), 1)(np.zeros((1, 1)))


def test_a_graph_is_recorded_once_after_a_warm_up_and_then_only_replayed(monkeypatch):
    calls = []

    class Fake:
        def wait_stream(self, other):
            pass

        def replay(self):
            calls.append("replay")

        def pool(self):
            return "the first pool"

    @contextlib.contextmanager
    def noting(name):
        calls.append(name)
        yield

    for name in ("Stream", "CUDAGraph", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, Fake)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: noting("warm up"))
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, pool, stream: noting(f"record in {pool}"))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, raising=False)
    monkeypatch.setattr(cuda_graphs, "_first", {})
    engine = TorchEngine("cpu")
    engine.is_cuda = True
    run = engine.batched(lambda frames: calls.append("work") or frames, 1)
    run(np.zeros((3, 1)))
    run(np.zeros((4, 1)))
    assert calls == ["warm up", *["work"] * 3, "record in None", "work", "replay", "replay"]
    assert run(np.arange(4.0).reshape(4, 1)[::-1][:1]).tolist() == [[3]]
    assert calls[-3:] == ["record in the first pool", "work", "replay"]
    assert gc.isenabled()
