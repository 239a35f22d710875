"""From a CUDA tensor to the CUDA back end, with the driver's test double and a make-believe tensor."""

import ctypes
import os
import shutil
import types

import torch

import webccl
from harness import ROOT, fails, forked, hub, need, run


def call(function, *arguments):
    assert function(*arguments) == 0


def copy(driver, target, source, size):
    call(driver.cuMemcpyAsync, *map(ctypes.c_uint64, [target, source, size, 0]))
    call(driver.cuStreamSynchronize, None)


class OnDouble(torch.Tensor):
    """Claims to be on the GPU, at an address that the double has allocated."""

    is_cuda = True

    @classmethod
    def of(cls, driver, values):
        host, address = torch.tensor(values), ctypes.c_uint64()
        call(driver.cuMemAlloc_v2, ctypes.byref(address), ctypes.c_size_t(host.nbytes))
        copy(driver, address.value, host.data_ptr(), host.nbytes)
        tensor = torch.zeros_like(host).as_subclass(cls)
        tensor.data_ptr, tensor.get_device = lambda: address.value, lambda: 0
        return tensor

    def download(self, driver):
        host = torch.empty(self.shape)
        copy(driver, host.data_ptr(), self.data_ptr(), host.nbytes)
        return host.tolist()


def test_cuda_tensors_go_to_the_cuda_back_end(tmp_path):
    shutil.copy(ROOT / "tests/cuda/host.h", tmp_path)
    for source, name in [("driver.cpp", "libcuda.so"), ("nvrtc.cpp", "libnvrtc.so.13")]:
        flags = ["-std=c++17", "-shared", "-fPIC", f"-Wl,-soname,{name}"]
        run(need("c++"), *flags, ROOT / "tests/cuda" / source, "-ldl", "-o", tmp_path / name)

    def rank_main(url):
        os.environ.update(
            WEBCCL_URL=url, WEBCCL_KERNELS="device", WEBCCL_NVRTC=str(tmp_path / "libnvrtc.so.13")
        )
        torch.cuda.current_stream = lambda _: types.SimpleNamespace(cuda_stream=0)
        driver, context = ctypes.CDLL(tmp_path / "libcuda.so"), ctypes.c_void_p()
        call(driver.cuInit, 0)
        call(driver.cuDevicePrimaryCtxRetain, ctypes.byref(context), 0)
        call(driver.cuCtxPushCurrent_v2, context)
        first, second = OnDouble.of(driver, [1.0, 2.0]), OnDouble.of(driver, [3.0])
        with webccl.Group.from_env() as group:
            assert group.all_reduce(first).reduced_on == "device"
            group.background.all_reduce([first, second]).wait()
            assert (first.download(driver), second.download(driver)) == ([4, 8], [6])
            with fails("Refused", "not on the same device"):
                group.all_reduce([first, torch.ones(1)])

    with hub(2) as url:
        forked(2, lambda _: rank_main(url))
