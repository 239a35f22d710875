//! CUDA with no GPU: the stand-ins for the driver and NVRTC in `tests/cuda`, and NVIDIA's real compilers.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;
use webccl::cuda::cudarc::driver::CudaStream;
use webccl::cuda::cudarc::driver::sys::CUstream;
use webccl::testing::skip;

use crate::process::repository;

/// The stand-ins, loaded under the real libraries' names, so that cudarc and webccl find them first.
pub struct Double {
    folder: PathBuf,
    driver: Library,
    _compiler: Library,
}

static DOUBLE: LazyLock<Option<Double>> = LazyLock::new(|| {
    Command::new("c++").arg("--version").output().ok()?;
    let sources = repository().join("tests/cuda");
    let texts = ["driver.cpp", "nvrtc.cpp", "host.h"].map(|name| std::fs::read(sources.join(name)).unwrap());
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(texts);
    let profile = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let folder = profile.join(format!("cuda-double-{hash:x}"));
    let libraries = [("driver.cpp", "libcuda.so"), ("nvrtc.cpp", "libnvrtc.so.13")];
    if !folder.exists() {
        let building = tempfile::tempdir_in(profile).unwrap();
        std::fs::copy(sources.join("host.h"), building.path().join("host.h")).unwrap();
        for (source, name) in libraries {
            let mut compiler = Command::new("c++");
            compiler.args(["-std=c++17", "-O1", "-Wall", "-shared", "-fPIC", &format!("-Wl,-soname,{name}")]);
            compiler.arg(sources.join(source)).args(["-ldl", "-o"]).arg(building.path().join(name));
            assert!(compiler.status().unwrap().success());
        }
        // Another process may have been quicker.
        std::fs::rename(&building, &folder).ok();
    }
    // SAFETY: they run nothing when they are loaded but an allocation.
    let [driver, _compiler] = libraries.map(|(_, name)| unsafe { Library::new(folder.join(name)) }.unwrap());
    Some(Double { folder, driver, _compiler })
});

impl Double {
    /// Puts the stand-ins into this process, with 8 devices. Without a compiler it calls [`skip`].
    pub fn load() -> Option<&'static Self> {
        DOUBLE.as_ref().or_else(|| {
            skip("there is no c++ to build the CUDA test double with");
            None
        })
    }

    /// Gives a command the stand-ins, with so many devices.
    pub fn apply<'c>(&self, command: &'c mut Command, devices: usize) -> &'c mut Command {
        command
            .env("LD_LIBRARY_PATH", &self.folder)
            .env("CUDA_DOUBLE_DEVICES", devices.to_string())
            .env_remove("WEBCCL_NVRTC")
    }

    /// Keeps a stream busy until its device has been polled so many times, or the host blocks on it.
    pub fn delay(&self, stream: &CudaStream, polls: u64) {
        stream.context().bind_to_thread().unwrap();
        // SAFETY: this is its type in driver.cpp.
        unsafe { self.driver.get::<extern "C" fn(CUstream, u64) -> c_int>("double_delay") }.unwrap()(
            stream.cu_stream(),
            polls,
        );
    }

    /// Queues a kernel that crashes. Its device is of no more use in this process.
    pub fn crash(&self, stream: &CudaStream) {
        stream.context().bind_to_thread().unwrap();
        // SAFETY: this is its type in driver.cpp.
        unsafe { self.driver.get::<extern "C" fn(CUstream) -> c_int>("double_crash") }.unwrap()(
            stream.cu_stream(),
        );
    }

    /// How many allocations, of device and pinned memory, a device has.
    pub fn allocations(&self, ordinal: usize) -> usize {
        // SAFETY: this is its type in driver.cpp.
        unsafe { self.driver.get::<extern "C" fn(c_int) -> c_int>("double_allocations") }.unwrap()(
            ordinal as c_int,
        ) as usize
    }
}

/// The paths of the NVRTC and ptxas that `scripts/cuda-tools` installs. Without them it calls [`skip`].
pub fn compilers() -> Option<(PathBuf, PathBuf)> {
    let tools = repository().join("target/tools/cuda/nvidia");
    let (nvrtc, ptxas) = (tools.join("cuda_nvrtc/lib/libnvrtc.so.12"), tools.join("cuda_nvcc/bin/ptxas"));
    if !nvrtc.exists() || !ptxas.exists() {
        skip("NVRTC and ptxas are not installed; run scripts/cuda-tools");
        return None;
    }
    Some((nvrtc, ptxas))
}
