"""Tells the native module where the elements of numpy arrays and torch tensors lie."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from torch import Tensor

    from ._native import Span


class Array(Protocol):
    """A numpy array or a torch tensor."""

    @property
    def ndim(self) -> int: ...


Arrays: TypeAlias = Array | bytes | bytearray | Sequence[Array]
"""One array, or a list of arrays of one type that a call treats as one."""

Staged: TypeAlias = "list[tuple[Tensor, Tensor]]"
"""Tensors that a call cannot reach, each with the copy that it writes instead."""

_TYPES = {"bool": "bool", "bfloat16": "bf16"} | {
    f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("float", "int", "uint") for bits in (8, 16, 32, 64)
}


def describe(arrays: Arrays, staged: Staged, outputs: Sequence[Span] | None = None) -> list[Span]:
    """For a call's input, give the spans of its `outputs`."""
    if not isinstance(arrays, (list, tuple)):
        return [_describe(arrays, staged, outputs)]
    if outputs is None:
        return [_describe(array, staged, None) for array in arrays]
    spans = list(outputs)
    for array in arrays:
        spans.append(_describe(array, staged, spans))
    return spans[len(outputs) :]


def write_back(staged: Staged) -> None:
    while staged:
        torch, (tensor, copy) = sys.modules["torch"], staged.pop()
        with torch.inference_mode():
            tensor.copy_(copy)
        if tensor.is_cuda:
            # This may be another thread than the one that uses the tensor next, with another stream.
            torch.cuda.current_stream(tensor.device).synchronize()


@functools.cache
def type_of(dtype: object) -> str | None:
    """webccl's name for a numpy or torch type. One in the other byte order has none."""
    return _TYPES.get(str(dtype).removeprefix("torch."))


def _supported(dtype: object) -> str:
    if name := type_of(dtype):
        return name
    raise TypeError(f"arrays of {dtype} are not supported; pass a view of another type")


def _describe(array: Any, staged: Staged, others: Sequence[Span] | None) -> Span:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return _describe_tensor(array, staged, others)
    import numpy as np  # Not at the top, where the `webccl` command would wait for it.

    if not isinstance(array, np.ndarray):
        try:
            array = np.asarray(memoryview(array))
        except TypeError:
            raise TypeError(f"expected an array or a tensor, not {type(array).__name__}") from None
    address, is_read_only = array.__array_interface__["data"]
    layout = None if array.flags.c_contiguous else (array.shape, array.strides)
    return array, address, _supported(array.dtype), array.size, layout, not is_read_only, None


def _describe_tensor(tensor: Tensor, staged: Staged, others: Sequence[Span] | None) -> Span:
    cuda, copy = None, None
    if tensor.is_cuda:
        torch = sys.modules["torch"]
        cuda = tensor.get_device(), torch.cuda.current_stream(tensor.device).cuda_stream
        # CUDA buffers must be contiguous, and must not overlap even as inputs.
        is_shared = any(owner is tensor.untyped_storage() for owner, *_ in others or ())
        if is_shared or tensor.is_neg() or not tensor.is_contiguous():
            copy = tensor.detach().clone(memory_format=torch.contiguous_format)
    elif not tensor.is_cpu or tensor.is_neg():
        copy = tensor.detach().cpu().resolve_neg()
    if copy is not None:
        staged.append((tensor, copy))
        tensor = copy
    # Sparse tensors and wrappers such as DTensor raise here. FSDP frees storage under live tensors.
    storage, count = tensor.untyped_storage(), tensor.numel()
    if not storage.data_ptr() and count:
        raise ValueError("the tensor has no storage")
    layout = None
    if not tensor.is_contiguous():
        layout = tensor.shape, [stride * tensor.itemsize for stride in tensor.stride()]
    return storage, tensor.data_ptr(), _supported(tensor.dtype), count, layout, True, cuda
