"""Tells the native module where the elements of numpy arrays and torch tensors lie."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ._native import locate
from ._pins import Pin
from ._staging import Copy, Loans, Place, Staged, await_copies, await_direct_calls, reachable_copy
from ._types import type_of

if TYPE_CHECKING:
    from torch import Tensor, UntypedStorage

    from ._native import Span


class Array(Protocol):
    """A numpy array or a torch tensor."""

    @property
    def ndim(self) -> int: ...


Arrays: TypeAlias = Array | bytes | bytearray | Sequence[Array]
"""One array, or a list of arrays of one type that a call treats as one."""


_LISTS = (list, tuple)


def describe(arrays: Arrays, staged: Staged | None, loans: Loans | None = None) -> list[Span]:
    """`staged` gets an output's copies, and is `None` for an input. Only a background call has `loans`."""
    if not isinstance(arrays, _LISTS):
        return [_describe(arrays, staged, loans)]
    return [_describe(array, staged, loans) for array in arrays]


def _describe(array: Any, staged: Staged | None, loans: Loans | None) -> Span:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return _describe_tensor(array, staged, loans)
    import numpy as np  # Not at the top, where the `webccl` command would wait for it.

    if not isinstance(array, np.ndarray):
        try:
            array = np.asarray(memoryview(array))
        except TypeError:
            raise TypeError(f"expected an array or a tensor, not {type(array).__name__}") from None
    types, (address, is_writable) = type_of(array.dtype), locate(array)
    layout = None if array.flags.c_contiguous else (array.shape, array.strides)
    return array, address, types, array.size, layout, is_writable, 0, None


def _describe_tensor(tensor: Tensor, staged: Staged | None, loans: Loans | None) -> Span:
    types, cuda, place = type_of(tensor.dtype), None, None
    if tensor.is_cuda or not tensor.is_cpu:
        tensor, place = _reach(tensor, staged, loans)
        if tensor.is_cuda:
            cuda = tensor.get_device(), sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    storage, count = _storage(tensor), tensor.numel()
    layout = None
    if not tensor.is_contiguous():
        layout = tensor.shape, [stride * tensor.itemsize for stride in tensor.stride()]
    negated = (0b11 if tensor.is_neg() else 0) ^ (0b10 if types[1] and tensor.is_conj() else 0)
    address, owner = tensor.data_ptr(), storage if loans is None else Pin(storage)
    if place and loans and isinstance(owner, Pin):
        loans.direct.append((owner, place, staged is not None))
    return owner, address, types, count, layout, True, negated, cuda


def _storage(tensor: Tensor) -> UntypedStorage:
    # Sparse tensors and wrappers such as DTensor raise here. FSDP frees storage under live tensors.
    storage = tensor.untyped_storage()
    if not storage.data_ptr() and tensor.numel():
        raise ValueError("the tensor has no storage")
    return storage


def _reach(tensor: Tensor, staged: Staged | None, loans: Loans | None) -> tuple[Tensor, Place | None]:
    """A tensor that is not on the host, with its place, or else a copy of it."""
    storage, place = tensor.untyped_storage(), Place.of(tensor)
    is_direct = tensor.is_cuda and tensor.is_contiguous() and not tensor.is_neg() and not tensor.is_conj()
    copy = await_copies(storage, place, may_share=loans is not None)
    if is_direct:
        return tensor, place
    if copy is None:
        if tensor.is_cuda:
            _storage(tensor)
        await_direct_calls(storage, place, is_written=staged is not None)
        if staged is None:
            return reachable_copy(tensor), None
        copy = Copy(tensor, place)
    if staged is not None:
        staged.append(copy)
    elif loans:
        loans.shared.append(copy)
    return copy.data, None


def describe_in_place(arrays: Arrays, staged: Staged, loans: Loans | None = None) -> list[Span]:
    """For arrays that are both read and written, among which one may come several times."""
    if not isinstance(arrays, _LISTS):
        return [_describe(arrays, staged, loans)]
    return describe(_untie(_tensors(arrays)) if _are_cuda(arrays) else arrays, staged, loans)


def _untie(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Replaces each tensor that comes again later by a scratch copy, as the native module does on the CPU."""
    keys = [(tensor.untyped_storage(), Place.of(tensor)) for tensor in tensors]
    last = {key: index for index, key in enumerate(keys)}
    return [
        tensor if last[keys[index]] == index else _private_copy(tensor)
        for index, tensor in enumerate(tensors)
    ]


def set_apart(inputs: Arrays, outputs: Arrays) -> Arrays:
    """The inputs, with a copy for each CUDA tensor that shares its storage with an output.

    The native module does this for host memory.
    """
    if not _are_cuda(inputs) or not _are_cuda(outputs):
        return inputs
    written = {tensor.untyped_storage() for tensor in _tensors(outputs)}
    return [
        _private_copy(tensor) if tensor.untyped_storage() in written else tensor
        for tensor in _tensors(inputs)
    ]


def _tensors(arrays: Any) -> Sequence[Tensor]:
    return arrays if isinstance(arrays, _LISTS) else [arrays]


def _are_cuda(arrays: Arrays) -> bool:
    """A list that holds CUDA tensors and anything else is refused later."""
    if isinstance(arrays, _LISTS):
        return bool(arrays) and all(getattr(array, "is_cuda", False) for array in arrays)
    return getattr(arrays, "is_cuda", False)


def _private_copy(tensor: Tensor) -> Tensor:
    storage, place = _storage(tensor), Place.of(tensor)
    await_copies(storage, place, may_share=False)
    await_direct_calls(storage, place, is_written=False)
    return reachable_copy(tensor)
