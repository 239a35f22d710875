"""Leaving a group: on request, at the end of a `with` block, or when Python exits."""

import atexit
import os
import sys
import traceback
from typing import Self

from . import _native

_open: set["Membership"] = set()
os.register_at_fork(after_in_child=_open.clear)


class Membership:
    """A rank's place in a whole group. It outlasts recoveries, and any one handle."""

    def __init__(self, native: _native.Group) -> None:
        self._native = native
        _open.add(self)

    def leave(self, error: BaseException | None = None) -> None:
        """Tells the other ranks if `error` is why. In a fork, and the second time, it does nothing."""
        if self not in _open:
            return
        _open.remove(self)
        if error is not None and not (isinstance(error, SystemExit) and not error.code):
            self._native.abort(f"it raised {traceback.format_exception_only(error)[-1].strip()}")
        self._native.close()

    def leave_aloud(self, error: BaseException | None = None) -> None:
        """For where nobody could catch a failure."""
        try:
            self.leave(error)
        except _native.Error as failure:
            print(f"webccl: {failure}", file=sys.stderr)


class Closing:
    _membership: Membership | None

    def close(self) -> None:
        """Leaves, and raises a failure that no call has raised. On a sub-group it does nothing."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._membership:
            self._membership.leave(error)


@atexit.register
def leave_all() -> None:
    # At a prompt, the last exception is not why Python exits.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    for membership in list(_open):
        membership.leave_aloud(error)
