"""Background calls as torch sees them."""

import math
import time
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import WorkResult
from torch.futures import Future

import webccl

from . import _patches
from ._futures import Completer, Completion


class Work(dist.Work):
    def __init__(
        self,
        calls: Sequence[webccl.Work],
        outputs: list[Tensor],
        timeout: timedelta,
        completer: Completer | None,
    ) -> None:
        super().__init__()
        self._calls = calls
        self._outputs = outputs
        self.group_timeout = timeout
        self._completer = completer
        self._completion: Completion[list[Tensor]] | None = None
        self._is_seen_to_have_ended = False

    def wait(self, timeout: timedelta | None = None) -> bool:
        end = time.monotonic() + timeout.total_seconds() if timeout else math.inf
        try:
            for call in self._calls:
                call.wait(max(end - time.monotonic(), 0))
        except TimeoutError:
            seconds = timeout and timeout.total_seconds()
            raise dist.DistBackendError(
                f"Operation timed out: the call has not ended after {seconds} s"
            ) from None
        except webccl.Error:
            self._join_future()
            raise
        self._join_future()
        return True

    def _join_future(self, seconds: float | None = None) -> bool:
        """Whoever sees that the work has ended may take its future's value without waiting."""
        self._is_seen_to_have_ended = True
        return self._completion is None or self._completion.join(seconds)

    def _have_calls_ended(self) -> bool:
        return all(call.done() for call in self._calls)

    def is_completed(self) -> bool:
        has_ended = self._have_calls_ended() and self._join_future(0)
        _patches.identify(self)
        return has_ended

    def source_rank(self) -> int:
        raise RuntimeError("only a receive has a source")

    def result(self) -> list[Tensor]:
        if not self._have_calls_ended():
            raise RuntimeError("the work needs to be completed before result() is called; call wait() first")
        return self._outputs

    def get_future(self) -> Future[list[Tensor]]:
        if self._completion is None:
            self._completion = Completion(self._calls, self._outputs, self._completer)
            if self._is_seen_to_have_ended:
                self._completion.join()
        return self._completion.future

    def failure(self) -> webccl.Error | None:
        return next(filter(None, (call._native.failure() for call in self._calls)), None)

    def outcome(self) -> Future[int]:
        def classify(_: object) -> int:
            if (failure := self.failure()) is None:
                return int(WorkResult.SUCCESS.value)
            return int((WorkResult.TIMEOUT if failure.kind == "Deadline" else WorkResult.COMM_ERROR).value)

        return self.get_future().then(classify)


class Message(Work):
    """A send or a receive. Its time-out counts from `wait`, as it may be posted long before it is needed."""

    def __init__(self, call: webccl.Work, tensors: list[Tensor], timeout: timedelta) -> None:
        super().__init__([call], tensors, timeout, None)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not timeout:
            [call], seconds = self._calls, self.group_timeout.total_seconds()
            if not call._native.await_end(seconds):
                call._native.time_out(seconds)
        return super().wait(timeout)

    def source_rank(self) -> int:
        self.wait()
        source = self._calls[0].wait().source
        return super().source_rank() if source is None else source
