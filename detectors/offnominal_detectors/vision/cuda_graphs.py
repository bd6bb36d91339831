"""Records work as a CUDA graph.

All graphs of a device share one pool of memory, or each batch size of each product would hold its own. So a
replay may overwrite any other graph's result, which must have been copied out by then.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_WARM_UP_RUNS = 3
_first: dict[str, tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]] = {}
"""By device, the stream to record on and the first graph. A pool lasts only while one of its graphs does."""


def recorded(device: str, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Each call reads the same input tensors, and overwrites the same result."""
    with torch.cuda.device(device):
        stream, first = _first.get(device) or (torch.cuda.Stream(), None)
        # Libraries set themselves up on their first calls, which a graph must not hold.
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                work()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with _undisturbed(), torch.cuda.graph(graph, pool=first.pool() if first else None, stream=stream):
            result = work()
        _first.setdefault(device, (stream, graph))

    def replay() -> Tensor:
        with torch.cuda.device(device):
            graph.replay()
        return result

    return replay


@contextmanager
def _undisturbed() -> Iterator[None]:
    """An old graph that is collected would spoil a recording, and free the cuBLAS workspace of its stream.

    With no workspace at the start, a graph takes one from the pool, as those of `torch.compile` do.
    """
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if was_enabled:
            gc.enable()
