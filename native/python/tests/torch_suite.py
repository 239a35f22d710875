"""PyTorch's own `distributed_test`, on webccl. It changes the environment, so it runs apart from the rest."""

import multiprocessing
import os
import unittest
from unittest import mock

os.environ.update(BACKEND="webccl", WORLD_SIZE="3", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")

import torch._dynamo  # noqa: F401  DDP imports it, which the forks can be spared.
from torch.testing._internal.common_distributed import DistTestCases

for feature in ["ddp", "subgroup"]:
    DistTestCases.backend_feature[feature].add("webccl")

# The suite reads all of the above when it is imported.
from torch.testing._internal.distributed import distributed_test  # noqa: E402

Suite = distributed_test.DistributedTest._DistTestBase


class TestWebccl(distributed_test.TestDistBackend, Suite):
    def setUp(self):
        super().setUp()
        # Forks need not import torch again, which would take most of the time.
        self._start_processes(multiprocessing.get_context("fork").Process)

    # This test compares DDP's log with "webccl", but torch's C++ logs every third party as "custom".
    test_ddp_logging_data_cpu = unittest.expectedFailure(Suite.test_ddp_logging_data_cpu)

    def test_ddp_logging_data_cpu_but_for_the_name(self):
        with mock.patch("torch.distributed.get_backend", return_value="custom"):
            Suite.test_ddp_logging_data_cpu(self)
