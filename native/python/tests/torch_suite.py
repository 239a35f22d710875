"""PyTorch's own `distributed_test`, on webccl. It changes the environment, so it runs apart from the rest."""

import multiprocessing
import os

os.environ.update(BACKEND="webccl", WORLD_SIZE="3", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")

import torch._dynamo  # noqa: F401  DDP imports it, which the forks can be spared.
from torch.testing._internal.common_distributed import DistTestCases

for feature in ["ddp", "subgroup"]:
    DistTestCases.backend_feature[feature].add("webccl")

# The suite reads all of the above when it is imported.
from torch.testing._internal.distributed import distributed_test  # noqa: E402


class TestWebccl(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # Forks need not import torch again, which would take most of the time.
        self._start_processes(multiprocessing.get_context("fork").Process)
