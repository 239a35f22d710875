"""torch's collectives as webccl's."""

import functools
import math
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.distributed import ReduceOp

import webccl
from webccl import _native
from webccl._closing import aloud

from ._completer import CollectiveCompleter, MessageCompleter
from ._futures import await_turn
from ._patches import as_broadcast
from ._sparse import sum_sparse
from ._work import Message, Work

_OPS: dict[object, webccl.Op] = {
    ReduceOp.SUM: "sum",
    ReduceOp.PRODUCT: "prod",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.AVG: "avg",
    ReduceOp.BAND: "and",
    ReduceOp.BOR: "or",
    ReduceOp.BXOR: "xor",
}

Tensors = list[Tensor]
Item = TypeVar("Item")


def _counted(collective: Callable[..., Work | None]) -> Callable[..., Work | None]:
    """Counts a collective. Bad arguments make a refused one, so it is never matched with a later call."""

    @functools.wraps(collective)
    def counted(backend: "Backend", *arguments: Any) -> Work | None:
        await_turn()
        backend.collectives += 1
        try:
            return collective(backend, *arguments)
        except webccl.Error:
            raise
        except (ValueError, RuntimeError) as error:
            backend.group._native.run(_native.Call.refused("barrier", str(error)))
            raise

    return counted


class Backend(c10d.Backend):
    """torch calls these methods by name. A call that is not `asyncOp` runs on the caller's thread."""

    def __init__(self, group: webccl.Group, timeout: timedelta = dist.default_pg_timeout) -> None:
        super().__init__(group.rank, group.size)
        self.group = group
        self.completer = CollectiveCompleter()
        self._message_completer = MessageCompleter()
        self.collectives = 0
        self.set_timeout(timeout)

    def getBackendName(self) -> str:
        return "webccl"

    def _get_sequence_number_for_group(self) -> int:
        """torch's debug wrapper compares it among the ranks, so messages do not count."""
        return self.collectives

    def shutdown(self) -> None:
        with aloud():
            self.group.close()
        self.completer.stop()
        self._message_completer.stop()

    def abort(self) -> None:
        self.group.abort("it aborted its process group")
        self.shutdown()

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout
        self.group.set_deadline(timeout.total_seconds() or None)

    def _calls(self, opts: Any) -> webccl.Calls[Any]:
        return self.group.background if opts.asyncOp else self.group

    def _work(self, outputs: Tensors, *calls: webccl.Work | webccl.Stats) -> Work | None:
        if calls and isinstance(calls[0], webccl.Stats):
            return None
        return Work(calls, outputs, self.timeout, self.completer)  # type: ignore[arg-type]

    @_counted
    def allreduce(self, tensors: Tensors, opts: Any) -> Work | None:
        tensor = _only(tensors)
        if tensor.is_sparse:
            return self._sum_sparse(tensors, opts)
        return self._work(tensors, self._calls(opts).all_reduce(tensor, **_reduction(opts)))

    @_counted
    def allreduce_sparse(self, tensors: Tensors, opts: Any) -> Work | None:
        return self._sum_sparse(tensors, opts)

    def _sum_sparse(self, tensors: Tensors, opts: Any) -> Work | None:
        if _reduction(opts) != {"op": "sum"}:
            raise ValueError("sparse tensors can only be summed")
        sum_sparse(self.group, _only(tensors))
        return self._work(tensors)

    @_counted
    def allreduce_coalesced(self, tensors: Tensors, opts: Any) -> Work | None:
        lists: dict[object, Tensors] = {}
        for tensor in tensors:
            lists.setdefault(tensor.dtype, []).append(tensor)
        calls = self._calls(opts)
        return self._work(tensors, *(calls.all_reduce(alike, **_reduction(opts)) for alike in lists.values()))

    @_counted
    def reduce(self, tensors: Tensors, opts: Any) -> Work | None:
        return self._work(
            tensors, self._calls(opts).reduce(_only(tensors), root=opts.rootRank, **_reduction(opts))
        )

    @_counted
    def broadcast(self, tensors: Tensors, opts: Any) -> Work | None:
        return self._work(tensors, self._calls(opts).broadcast(as_broadcast(_only(tensors)), opts.rootRank))

    @_counted
    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work | None:
        shares = _only(outputs)
        counts = _lengths(shares)
        return self._work(outputs[0], self._calls(opts).all_gather(_only(inputs), shares, counts=counts))

    @_counted
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work | None:
        return self._work([output], self._calls(opts).all_gather(input, output))

    @_counted
    def allgather_coalesced(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work | None:
        flat = [tensor for tensors in outputs for tensor in tensors]
        if [tensor.numel() for tensor in flat] != [tensor.numel() for tensor in inputs] * self.group.size:
            raise ValueError("each rank's list of outputs must have the sizes of the inputs")
        return self._work(flat, self._calls(opts).all_gather(inputs, flat))

    @_counted
    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work | None:
        calls, pairs = self._calls(opts), zip(inputs, outputs, strict=True)
        return self._work(outputs, *(calls.all_gather(*pair) for pair in pairs))

    @_counted
    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work | None:
        own = outputs[0] if outputs else []
        return self._work(
            own, self._calls(opts).gather(_only(inputs), own, opts.rootRank, counts=_lengths(own))
        )

    @_counted
    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work | None:
        return self._work([output], self._calls(opts).gather(input, output, opts.rootRank))

    @_counted
    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any) -> Work | None:
        shares = inputs[0] if inputs else []
        counts = _lengths(shares)
        return self._work(
            outputs, self._calls(opts).scatter(shares, _only(outputs), opts.rootRank, counts=counts)
        )

    @_counted
    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any) -> Work | None:
        shares = _only(inputs)
        counts = [share.numel() for share in shares]
        return self._work(
            outputs,
            self._calls(opts).reduce_scatter(shares, _only(outputs), counts=counts, **_reduction(opts)),
        )

    @_counted
    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any) -> Work | None:
        return self._work([output], self._calls(opts).reduce_scatter(input, output, **_reduction(opts)))

    @_counted
    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work | None:
        calls, pairs = self._calls(opts), zip(inputs, outputs, strict=True)
        return self._work(outputs, *(calls.reduce_scatter(*pair, **_reduction(opts)) for pair in pairs))

    @_counted
    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work | None:
        counts, receive_counts = _lengths(inputs), _lengths(outputs)
        return self._work(
            outputs,
            self._calls(opts).all_to_all(inputs, outputs, counts=counts, receive_counts=receive_counts),
        )

    @_counted
    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: list[int], input_rows: list[int], opts: Any
    ) -> Work | None:
        counts, receive_counts = self._counts(input, input_rows), self._counts(output, output_rows)
        return self._work(
            [output],
            self._calls(opts).all_to_all(input, output, counts=counts, receive_counts=receive_counts),
        )

    def _counts(self, tensor: Tensor, rows: list[int]) -> list[int]:
        size, row = self.group.size, math.prod(tensor.shape[1:])
        if not rows and len(tensor) % size:
            raise ValueError(f"all-to-all cannot divide {len(tensor)} rows among {size} ranks")
        return [count * row for count in rows or [len(tensor) // size] * size]

    @_counted
    def barrier(self, opts: Any) -> Work | None:
        return self._work([], self._calls(opts).barrier(deadline=_deadline(opts)))

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool) -> None:
        self.group.barrier(deadline=_deadline(opts))

    def send(self, tensors: Tensors, peer: int, tag: int) -> Work:
        call = self.group.background.send(_only(tensors), peer, tag, deadline=math.inf)
        return Message([call], tensors, self.timeout, self._message_completer)

    def recv(self, tensors: Tensors, peer: int | None, tag: int) -> Work:
        call = self.group.background.receive(_only(tensors), peer, tag, deadline=math.inf)
        return Message([call], tensors, self.timeout, self._message_completer)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)


def backend_of(process_group: dist.ProcessGroup | None) -> Backend | None:
    process_group = process_group or dist.distributed_c10d._get_default_group()
    for device in process_group._device_types:
        backend = process_group._get_backend(device)
        # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it.
        if isinstance(backend := getattr(backend, "wrapped_pg", backend), Backend):
            return backend
    return None


def require_backend(process_group: dist.ProcessGroup | None) -> Backend:
    if backend := backend_of(process_group):
        return backend
    raise ValueError(f"the process group's back end is {dist.get_backend(process_group)}, not webccl")


def group_of(process_group: dist.ProcessGroup | None = None) -> webccl.Group:
    """The group under a process group, or under the default one. Their calls share one order."""
    return require_backend(process_group).group


def _deadline(opts: Any) -> float | None:
    seconds: float = opts.timeout.total_seconds()
    return seconds if seconds > 0 else None


def _only(items: Sequence[Item]) -> Item:
    if len(items) != 1:
        raise ValueError(f"a call takes one tensor from each rank, not {len(items)}")
    return items[0]


def _reduction(opts: Any) -> dict[str, Any]:
    reduction = opts.reduceOp
    if op := _OPS.get(reduction.op):
        return {"op": op}
    if reduction.op != ReduceOp.PREMUL_SUM:
        raise ValueError(f"{reduction.op} is not an operation")
    return {"op": "sum", "scale": float(reduction.factor)}


def _lengths(shares: Tensors) -> list[int] | None:
    """The counts of a list that has a tensor for each rank."""
    return [share.numel() for share in shares] or None
