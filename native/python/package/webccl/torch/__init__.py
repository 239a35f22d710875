"""The back end `webccl` for `torch.distributed`.

    torch.distributed.init_process_group("webccl")

torch finds it without an import. Importing this module adds `init_method="webccl://"`.
"""

import torch
import torch.distributed as dist

from . import _patches
from ._backend import Backend, group_of
from ._hooks import bf16_hook, int8_hook
from ._meeting import create_backend, rendezvous_by_webccl

__all__ = ["Backend", "bf16_hook", "group_of", "int8_hook", "register"]


def register() -> None:
    """Makes the back end known to torch. Importing this module calls it."""
    if "webccl" not in dist.Backend.backend_list:
        accelerator = torch.accelerator.current_accelerator()
        devices = ["cpu"] if accelerator is None else ["cpu", accelerator.type]
        dist.Backend.register_backend("webccl", create_backend, extended_api=True, devices=devices)
        dist.register_rendezvous_handler("webccl", rendezvous_by_webccl)
        _patches.apply()


register()
