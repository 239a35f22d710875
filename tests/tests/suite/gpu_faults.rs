//! GPUs that fail in ways which no test can ask of a real one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use webccl::{Buffer, DType, Error, Group, Op};
use webccl_core::memory::{Batch, Device, DeviceMemory, Memories, Memory, Region, Spot, Stages, Transfer};
use webccl_tests::simulator::{Programs, Setup};

use crate::arithmetic::on_device;

type Bytes = Mutex<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Skipped {
    Everything,
    CopiesBefore,
    Dispatch,
    CopiesAfter,
}

/// A device in host memory, which leaves out a part of one batch and says nothing.
#[derive(Clone)]
struct Forgetful {
    skipped: Skipped,
    /// Counts down to that batch.
    batches_left: Arc<AtomicUsize>,
    /// While this is set, no batch ends.
    is_stalled: Arc<AtomicBool>,
}

struct ForgetfulStages {
    device: Forgetful,
    /// Each stage's work and download buffer.
    buffers: [[Bytes; 2]; Batch::STAGES],
}

impl Device for Forgetful {
    fn stages(&self) -> Result<Box<dyn Stages>, String> {
        let stage =
            |_| [Batch::WORK_BYTES, Batch::TRANSFER_BYTES].map(|len| Mutex::new(vec![0; len as usize]));
        Ok(Box::new(ForgetfulStages { device: self.clone(), buffers: std::array::from_fn(stage) }))
    }
}

impl ForgetfulStages {
    fn locate<'a>(&'a self, stage: usize, spot: &'a Spot) -> (&'a Bytes, usize) {
        match spot {
            Spot::Caller(buffer, offset) => (buffer.downcast_ref().unwrap(), *offset as usize),
            Spot::Work(offset) => (&self.buffers[stage][0], *offset as usize),
            Spot::Download(offset) => (&self.buffers[stage][1], *offset as usize),
        }
    }

    fn copy(&self, stage: usize, transfers: &[Transfer]) {
        for Transfer { from, to, len } in transfers {
            let ((from, source), (to, target)) = (self.locate(stage, from), self.locate(stage, to));
            let len = *len as usize;
            to.lock().unwrap()[target..][..len].copy_from_slice(&from.lock().unwrap()[source..][..len]);
        }
    }

    /// The kernel, for sums and copies of whole `u32`.
    fn dispatch(&self, stage: usize, workgroups: u32) {
        let mut work = self.buffers[stage][0].lock().unwrap();
        let word =
            |work: &[u8], index: u32| bytemuck::pod_read_unaligned::<u32>(&work[4 * index as usize..][..4]);
        for workgroup in 0..workgroups {
            let [record, first, end] = [0, 1, 2].map(|field| word(&work, 3 * workgroup + field));
            for index in first..end {
                let sources =
                    (0..word(&work, record + 5)).map(|source| word(&work, record + 6 + source) / 16);
                let sum: u32 = sources.map(|source| word(&work, source + index)).sum();
                let result = word(&work, record + 2) + 4 * index;
                work[result as usize..][..4].copy_from_slice(&sum.to_ne_bytes());
            }
        }
    }
}

impl Stages for ForgetfulStages {
    fn upload(&mut self, stage: usize, offset: u32, bytes: &[u8]) -> Result<(), String> {
        self.buffers[stage][0].lock().unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn submit(&mut self, stage: usize, batch: &Batch) -> Result<(), String> {
        // Copies with no dispatch between them are one command buffer.
        let Forgetful { skipped, batches_left, .. } = &self.device;
        let can_fail = *skipped == Skipped::Everything || batch.workgroups > 0;
        let fails = can_fail && batches_left.fetch_sub(1, Ordering::Relaxed) == 0;
        let runs = |part| !(fails && [part, Skipped::Everything].contains(skipped));
        if runs(Skipped::CopiesBefore) {
            self.copy(stage, &batch.before);
        }
        if runs(Skipped::Dispatch) {
            self.dispatch(stage, batch.workgroups);
        }
        if runs(Skipped::CopiesAfter) {
            self.copy(stage, &batch.after);
        }
        Ok(())
    }

    fn poll(&mut self, _: usize, _: &Waker) -> Poll<Result<(), String>> {
        if self.device.is_stalled.load(Ordering::Relaxed) { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    fn download(&mut self, stage: usize, offset: u32, len: u32, into: &mut Vec<u8>) -> Result<(), String> {
        into.extend(&self.buffers[stage][1].lock().unwrap()[offset as usize..][..len as usize]);
        Ok(())
    }

    fn release(&mut self, _: usize) {}
}

struct Words(DeviceMemory);

impl Buffer for Words {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        into.push(Memory::device(DType::U32, &self.0));
        Ok(())
    }
}

#[test]
fn a_batch_that_fails_without_a_word_is_an_error_on_every_rank() {
    let parts = [Skipped::Everything, Skipped::CopiesBefore, Skipped::Dispatch, Skipped::CopiesAfter];
    // In a fresh stage, and in ones that hold an earlier batch.
    for (skipped, batch) in parts.into_iter().flat_map(|part| [0, 8, 9].map(|batch| (part, batch))) {
        let device =
            Arc::new(Forgetful { skipped, batches_left: Arc::new(batch.into()), is_stalled: Arc::default() });
        let errors = on_device(2, async |group| {
            for round in 1..20_u32 {
                let mut values = [round; 64];
                let result = if group.rank() == 0 {
                    group.all_reduce(&mut values, Op::Sum).await
                } else {
                    let bytes = Arc::new(Bytes::new(bytemuck::bytes_of(&values).to_vec()));
                    let region = Region::of_elements(1, 256, DType::U32, (0, None)).unwrap();
                    let words = Words(DeviceMemory::new(device.clone(), bytes.clone(), region));
                    let result = group.all_reduce(words, Op::Sum).await;
                    values = bytemuck::pod_read_unaligned(&bytes.lock().unwrap());
                    result
                };
                match result {
                    Ok(_) => assert_eq!(values, [2 * round; 64], "{skipped:?} of batch {batch}"),
                    Err(error) => return Some(error),
                }
            }
            None
        });
        let is_named = |error: &Option<Error>| matches!(error, Some(Error::RankFailed { rank: 1, cause }) if cause.contains("GPU did not finish"));
        assert!(errors.iter().all(is_named), "{skipped:?} of batch {batch}: {errors:?}");
    }
}

#[test]
fn a_failed_call_leaves_its_buffer_alone_while_a_local_copy_goes_on() {
    let is_stalled = Arc::new(AtomicBool::new(true));
    let batches_left = Arc::new(usize::MAX.into());
    let device =
        Arc::new(Forgetful { skipped: Skipped::Everything, batches_left, is_stalled: is_stalled.clone() });
    let buffers = [(); Batch::STAGES].map(|()| Arc::new(Bytes::new(vec![0; 4])));
    let words = |index: usize| {
        let region = Region::of_elements(index as u64, 4, DType::U32, (0, None)).unwrap();
        Words(DeviceMemory::new(device.clone(), buffers[index].clone(), region))
    };
    let (received, copies, bytes) =
        (words(0), Vec::from_iter((1..Batch::STAGES).map(words)), buffers[0].clone());

    let mut programs = Programs::new(Setup::new(2));
    let sender = async |_, driver| {
        let group = Group::on(driver, None).await.unwrap();
        group.send(&[7_u32], 1, 0).await.unwrap();
        group.barrier().await.unwrap();
    };
    let receiver = async move |_, driver| {
        let group = Group::on(driver, None).await.unwrap();
        // With the other stages taken, the message's upload stays in the open batch.
        let copies: Vec<_> =
            copies.into_iter().map(|copy| group.broadcast_local(vec![1_u32], copy).start()).collect();
        let receive = group.receive(received, 0, 0).start();
        group.barrier().await.unwrap();
        group.abort("enough");
        assert!(receive.await.is_err());
        bytes.lock().unwrap().fill(0xff);
        is_stalled.store(false, Ordering::Relaxed);
        assert!(futures::future::try_join_all(copies).await.is_ok());
    };
    programs.spawn(None, sender).unwrap();
    programs.spawn(None, receiver).unwrap();
    while !programs.unfinished().is_empty() {
        programs.step();
    }
    let [received, copies @ ..] = buffers.map(|bytes| bytes.lock().unwrap().clone());
    assert_eq!((received, copies), (vec![0xff; 4], [(); Batch::STAGES - 1].map(|()| vec![1, 0, 0, 0])));
}

/// Vulkan takes its driver from the environment, so the test starts itself anew with `tests/vulkan`'s.
#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_device_that_vulkan_reports_lost_is_an_error_and_no_panic() {
    use std::process::Command;

    use webccl::testing::{gpu, skip};
    use webccl_tests::process::repository;

    const DRIVER: &str = "WEBCCL_TEST_VULKAN_DRIVER";
    let Some(driver) = std::env::var_os(DRIVER) else {
        // SAFETY: Vulkan's loader would load the same library.
        let has_lavapipe =
            unsafe { libloading::Library::new("libvulkan_lvp.so") }.map(std::mem::forget).is_ok();
        if !has_lavapipe || Command::new("c++").arg("--version").output().is_err() {
            return skip("it needs lavapipe and c++");
        }
        let folder = tempfile::tempdir().unwrap();
        let (driver, manifest) = (folder.path().join("driver.so"), folder.path().join("driver.json"));
        let mut compiler = Command::new("c++");
        compiler
            .args(["-std=c++17", "-Wall", "-shared", "-fPIC"])
            .arg(repository().join("tests/vulkan/driver.cpp"));
        assert!(compiler.args(["-ldl", "-o"]).arg(&driver).status().unwrap().success());
        let entry = serde_json::json!({ "api_version": "1.3.0", "library_path": driver });
        let text = serde_json::json!({ "file_format_version": "1.0.0", "ICD": entry }).to_string();
        std::fs::write(&manifest, text).unwrap();

        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["a_device_that_vulkan_reports_lost", "--nocapture"]).env(DRIVER, &driver);
        let output =
            test.env("VK_DRIVER_FILES", &manifest).env("VK_ICD_FILENAMES", &manifest).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return assert!(
            output.status.success() && text.contains("1 passed") && !text.contains("panicked"),
            "{text}"
        );
    };

    // SAFETY: it runs nothing when it is loaded.
    let driver = unsafe { libloading::Library::new(driver) }.unwrap();
    // SAFETY: this is its type in driver.cpp.
    let lose_device_after =
        unsafe { driver.get::<extern "C" fn(std::ffi::c_long)>("lose_device_after") }.unwrap();
    for calls in (0..8).chain([50, 500]) {
        lose_device_after(std::ffi::c_long::MAX);
        let gpu = gpu().expect("the driver has lavapipe's device");
        let buffer = gpu.upload(&[0_u32; 64]);
        lose_device_after(calls);
        let errors = on_device(2, async |group| {
            loop {
                let result = match group.rank() {
                    0 => group.all_reduce(&mut [0_u32; 64], Op::Sum).await,
                    _ => group.all_reduce(gpu.slice::<u32>(&buffer, ..), Op::Sum).await,
                };
                if let Err(error) = result {
                    return error.to_string();
                }
            }
        });
        assert!(
            errors.iter().all(|error| error.starts_with("rank 1 failed: the GPU device was lost")),
            "{errors:?}"
        );

        // The next group finds it lost before it has any staging buffers.
        let late = gpu.slice::<u32>(&gpu.upload(&[0_u32; 64]), ..);
        let errors = on_device(1, async |group| group.broadcast_local(late.clone(), vec![0_u32; 64]).await);
        assert!(
            errors[0].as_ref().unwrap_err().to_string().contains("the GPU device was lost"),
            "{errors:?}"
        );
    }
}
