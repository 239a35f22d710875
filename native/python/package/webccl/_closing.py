"""Leaving a group: on request, at the end of a `with` block, or when Python exits."""

import atexit
import contextlib
import functools
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Self, TypeGuard

from . import _native
from ._staging import catch_up

_open: set["Membership"] = set()
os.register_at_fork(after_in_child=_open.clear)


class Membership:
    """A rank's place in a whole group. It outlasts recoveries, and any one handle."""

    def __init__(self, native: _native.Group) -> None:
        self._native = native
        self.has_begun_leaving = False
        _open.add(self)
        _leave_when_worker_ends(os.getpid())

    def leave(self, error: BaseException | None = None) -> None:
        """Tells the other ranks if `error` is why. In a fork, and the second time, it does nothing."""
        if self not in _open:
            return
        _open.remove(self)
        if _is_failure(error):
            self._native.abort(f"it raised {traceback.format_exception_only(error)[-1].strip()}")
        self._native.close()
        catch_up(ended_only=True)

    def close(self) -> None:
        """Leaves, but does not hold up an exception that is on its way through a `finally`.

        That exception may also be one that the program has handled, so it must not fail the other ranks. The
        rank begins to leave in good order, and finishes when Python exits or joins another group.
        """
        error = sys.exception()
        if isinstance(error, KeyboardInterrupt):
            self.leave(error)
        elif _is_failure(error) and self in _open and not self._native.begin_close():
            self.has_begun_leaving = True
        else:
            self.leave()


def _is_failure(error: BaseException | None) -> TypeGuard[BaseException]:
    return error is not None and not (isinstance(error, SystemExit) and not error.code)


@contextlib.contextmanager
def aloud() -> Iterator[None]:
    """Prints a failure, where nobody could catch it."""
    try:
        yield
    except _native.Error as failure:
        print(f"webccl: {failure}", file=sys.stderr)


class Closing:
    _membership: Membership | None

    def close(self) -> None:
        """Leaves, and raises a failure that no call has raised. On a sub-group it does nothing."""
        if self._membership:
            self._membership.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._membership:
            self._membership.leave(error)


def finish_leaving() -> None:
    """The next group may meet where one did that this process has only begun to leave."""
    for membership in list(_open):
        if membership.has_begun_leaving:
            with aloud():
                membership.leave()


@atexit.register
def leave_all(error: BaseException | None = None) -> None:
    # At a prompt, the last exception is not why Python exits.
    if error is None and not hasattr(sys, "ps1"):
        error = getattr(sys, "last_value", None)
    for membership in list(_open):
        with aloud():
            membership.leave(error)


@functools.cache
def _leave_when_worker_ends(process: int) -> None:
    """A worker of `multiprocessing` may end without `atexit`, and catches the exception that ends it."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _leave_as_worker, exitpriority=0)


def _leave_as_worker() -> None:
    error = sys.exception()
    threads = [thread for thread in threading.enumerate() if not thread.daemon]
    if _is_failure(error) or len(threads) == 1:
        return leave_all(error)

    def leave_last() -> None:
        for thread in threads:
            thread.join()
        leave_all()

    # The worker has yet to wait for its other threads, which may still be making calls.
    threading.Thread(target=leave_last).start()
