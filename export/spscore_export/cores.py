"""Keeping the cores busy while a bundle is proved, and its further graphs are made."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import torch
from threadpoolctl import ThreadpoolController
from torch.nn.functional import linear

from spscore.engine.sessions import available_cores

MOST_WORKERS = 8
"""Each may hold a session's weights, or a layer's activations and moments."""
LEAST_ONEDNN_WEIGHTS = 2**16
"""A smaller product takes less time than oneDNN takes to plan it."""


@contextmanager
def sharing_cores() -> Iterator[Executor]:
    """Yield the workers for all that does not run the PyTorch model. A task may wait only for earlier ones.

    The model's mode, its hooks and its random numbers are shared, so its passes stay in the caller's thread. PyTorch's
    and NumPy's own threads spin while they wait for each other, so they must not outnumber the cores that are free.
    """
    cores, torch_threads = available_cores(), torch.get_num_threads()
    with ExitStack() as undoing:
        torch.set_num_threads(max(1, min(torch_threads, cores // 2)))
        undoing.callback(torch.set_num_threads, torch_threads)
        undoing.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
            undoing.enter_context(patch("torch.nn.functional.linear", _onednn_linear))
        workers = ThreadPoolExecutor(min(cores, MOST_WORKERS))
        undoing.callback(workers.shutdown, cancel_futures=True)
        yield workers


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _onednn_linear(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """PyTorch's usual kernel is MKL's, which takes twice as long as its oneDNN kernel on an AMD CPU with AVX-512."""
    suits = input.is_cpu and input.dtype == weight.dtype == torch.float32 and weight.ndim == 2 and input.numel() > 0
    if not suits or weight.numel() < LEAST_ONEDNN_WEIGHTS:
        return linear(input, weight, bias)
    rows = input.reshape(-1, input.shape[-1]).to_mkldnn()
    return linear(rows, weight, bias).to_dense().reshape(*input.shape[:-1], -1)
