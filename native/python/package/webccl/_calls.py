"""The collectives, in their two forms."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar, Unpack

from . import _native
from ._arrays import Arrays, describe, describe_in_place, set_apart
from ._native import Stats
from ._options import Op, Options
from ._staging import Copy, Loans, Staged, catch_up

Counts: TypeAlias = Sequence[int] | None
Result = TypeVar("Result")


class Work:
    """A call in the background. Leave its arrays alone until `wait` has returned."""

    def __init__(self, native: _native.Work, copies: list[Copy], is_barrier: bool) -> None:
        self._native = native
        self._copies = copies
        self._is_barrier = is_barrier

    def done(self) -> bool:
        """Whether the call has ended, well or not, so that `wait` returns at once."""
        if not self._native.done():
            return False
        self._write_back()
        return True

    def wait(self, timeout: float = math.inf, *, idle: bool = False) -> Stats:
        """Waits for the call. After `timeout` seconds it raises `TimeoutError`, and the call goes on.

        The waiting thread runs the call itself, which is quickest, unless it is told to be `idle`.
        """
        try:
            stats = self._native.wait(timeout, idle)
        except _native.Error:
            self._write_back()  # Only lets go of the copies.
            raise
        if stats is None:
            raise TimeoutError(f"the call has not ended after {timeout} s")
        self._write_back()
        return stats

    def _write_back(self) -> None:
        for copy in self._copies:
            copy.catch_up()
        if self._is_barrier and not self._native.failure():
            catch_up()
        self._copies, self._is_barrier = [], False


def prepare(
    collective: str,
    place: tuple[int, int],
    source: Arrays | None,
    target: Arrays | None,
    arguments: Mapping[str, object],
    loans: Loans | None = None,
) -> tuple[_native.Call, Staged]:
    """Bad arguments make a call too, so that this rank's next call is never matched with an earlier one."""
    staged: Staged = []
    try:
        sources = targets = None
        if source is not None:
            sources = describe(source if target is None else set_apart(source, target), None, loans)
        if target is not None:
            is_in_place = source is None and collective != "receive"
            targets = (describe_in_place if is_in_place else describe)(target, staged, loans)
        return _native.Call(collective, place, sources, targets, arguments), staged
    except Exception as error:
        return _native.Call.refused(collective, str(error)), []


class Calls(ABC, Generic[Result]):
    """The calls of a group. All its ranks must begin the same collectives in the same order.

    Arrays count as flat, in row-major order. A rank's share of one is even, the longer shares first, unless
    `counts` gives each rank's number of elements.
    """

    @abstractmethod
    def _call(
        self, collective: str, source: Arrays | None, target: Arrays | None, arguments: Mapping[str, object]
    ) -> Result:
        """`source` is only read. With none, the call works in place on `target`."""

    def all_reduce(
        self, array: Arrays, op: Op = "sum", *, out: Arrays | None = None, **options: Unpack[Options]
    ) -> Result:
        """Combines all ranks' elements, in place or into `out`. Every rank ends with the same bits."""
        return self._call("all-reduce", *in_place_or(array, out), {"op": op, **options})

    def reduce(
        self,
        array: Arrays,
        op: Op = "sum",
        root: int = 0,
        *,
        out: Arrays | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Combines all ranks' elements at `root`. No other rank's arrays are written."""
        return self._call("reduce", *in_place_or(array, out), {"op": op, "root": root, **options})

    def reduce_scatter(
        self, array: Arrays, out: Arrays, op: Op = "sum", *, counts: Counts = None, **options: Unpack[Options]
    ) -> Result:
        """Combines all ranks' elements, and puts this rank's share of the result in `out`."""
        return self._call("reduce-scatter", array, out, {"op": op, "counts": counts, **options})

    def broadcast(self, array: Arrays, root: int = 0, **options: Unpack[Options]) -> Result:
        """Copies `root`'s elements to every rank."""
        return self._call("broadcast", None, array, {"root": root, **options})

    def all_gather(
        self, array: Arrays, out: Arrays, *, counts: Counts = None, **options: Unpack[Options]
    ) -> Result:
        """Puts all ranks' arrays in `out`, in the order of the ranks."""
        return self._call("all-gather", array, out, {"counts": counts, **options})

    def gather(
        self,
        array: Arrays,
        out: Arrays | None,
        root: int = 0,
        *,
        counts: Counts = None,
        **options: Unpack[Options],
    ) -> Result:
        """Puts all ranks' arrays in `root`'s `out`. The other ranks need neither `out` nor `counts`."""
        return self._call(
            "gather", array, () if out is None else out, {"root": root, "counts": counts, **options}
        )

    def scatter(
        self,
        array: Arrays | None,
        out: Arrays,
        root: int = 0,
        *,
        counts: Counts = None,
        **options: Unpack[Options],
    ) -> Result:
        """Puts each rank's share of `root`'s array in its `out`. Only `root` needs `array` and `counts`."""
        return self._call(
            "scatter", () if array is None else array, out, {"root": root, "counts": counts, **options}
        )

    def all_to_all(
        self,
        array: Arrays,
        out: Arrays,
        *,
        counts: Counts = None,
        receive_counts: Counts = None,
        **options: Unpack[Options],
    ) -> Result:
        """Sends share `r` of `array` to rank `r`, and puts what rank `r` sent in share `r` of `out`."""
        return self._call(
            "all-to-all", array, out, {"counts": counts, "receive_counts": receive_counts, **options}
        )

    def barrier(self, **options: Unpack[Options]) -> Result:
        """Ends when every rank has begun it, and after this rank's earlier collectives on the group."""
        return self._call("barrier", None, (), options)

    def send(self, array: Arrays, peer: int, tag: int = 0, **options: Unpack[Options]) -> Result:
        """Sends a message to another rank. A large one waits for its receive."""
        return self._call("send", array, None, {"peer": peer, "tag": tag, **options})

    def receive(
        self, out: Arrays, peer: int | None = None, tag: int = 0, **options: Unpack[Options]
    ) -> Result:
        """Receives the earliest message with this tag from `peer`, or from any rank (`Stats.source`)."""
        return self._call("receive", None, out, {"peer": peer, "tag": tag, **options})


def in_place_or(array: Arrays, out: Arrays | None) -> tuple[Arrays | None, Arrays]:
    """A call's source and target."""
    return (None, array) if out is None or out is array else (array, out)
