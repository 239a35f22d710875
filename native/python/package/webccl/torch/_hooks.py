"""Hooks for `DistributedDataParallel.register_comm_hook` that compress gradients on the wire."""

import torch
import torch.distributed as dist
from torch.futures import Future

import webccl

from ._backend import require_backend
from ._futures import Completion, call_numbers
from ._sparse import sum_sparse


def bf16_hook(process_group: dist.ProcessGroup | None, bucket: dist.GradBucket) -> Future[torch.Tensor]:
    """Averages gradients with half of f32's bytes on the wire. Sums are still made in f32."""
    return _average(process_group, bucket, "bf16")


def int8_hook(process_group: dist.ProcessGroup | None, bucket: dist.GradBucket) -> Future[torch.Tensor]:
    """Averages gradients with about a quarter of f32's bytes on the wire."""
    return _average(process_group, bucket, "int8")


def _average(
    process_group: dist.ProcessGroup | None, bucket: dist.GradBucket, wire: webccl.Wire
) -> Future[torch.Tensor]:
    backend, gradients = require_backend(process_group), bucket.buffer()
    if gradients.is_sparse:
        # They are small already, and travel as they are.
        sum_sparse(backend.group, gradients)
        return Completion(
            [], gradients.div_(backend.group.size), backend.completer, next(call_numbers)
        ).start()
    call = backend.group.background.all_reduce(gradients, "avg", wire=wire)
    return Completion([call], gradients, backend.completer, next(call_numbers)).start()
