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


def pinned(driver, count):
    address = ctypes.c_void_p()
    call(driver.cuMemHostAlloc, ctypes.byref(address), ctypes.c_size_t(4 * count), 0)
    return (ctypes.c_float * count).from_address(address.value)


class OnDouble(torch.Tensor):
    """Claims to be on the GPU, at an address that the double has allocated."""

    is_cuda = True

    @classmethod
    def of(cls, driver, values):
        host, address, size = pinned(driver, len(values)), ctypes.c_uint64(), ctypes.c_size_t(4 * len(values))
        host[:] = values
        call(driver.cuMemAlloc_v2, ctypes.byref(address), size)
        call(driver.cuMemcpyHtoDAsync_v2, address, host, size, None)
        tensor = torch.zeros(len(values)).as_subclass(cls)
        tensor.data_ptr, tensor.get_device = lambda: address.value, lambda: 0
        return tensor

    def download(self, driver):
        host, address = pinned(driver, len(self)), ctypes.c_uint64(self.data_ptr())
        call(driver.cuMemcpyDtoHAsync_v2, host, address, ctypes.c_size_t(self.nbytes), None)
        call(driver.cuStreamSynchronize, None)
        return list(host)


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
            works = [group.background.all_reduce(first) for _ in range(2)]
            [work.wait() for work in works]
            assert first.download(driver) == [16, 32]
            product = webccl.CustomOp("product", "fn combine(a: f32, b: f32) -> f32 { return a * b; }")
            group.all_reduce(second, product)
            assert second.download(driver) == [36]
            with fails("Refused", "not on the same device"):
                group.all_reduce([first, torch.ones(1)])

    with hub(2) as url:
        forked(2, lambda _: rank_main(url))
