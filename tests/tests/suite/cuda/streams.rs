//! Calls beside the caller's own work, and what happens when one of them fails.

#![allow(unsafe_code)]

use futures::FutureExt;
use webccl::cuda::cudarc::driver::{CudaSlice, DevicePtr, result};
use webccl::cuda::{Cuda, lend};
use webccl::{DType, Error, Op};
use webccl_tests::cuda::Double;

use super::new_stream;
use crate::arithmetic::on_device;

/// More polls than a test lives to make.
const FOR_EVER: u64 = 1 << 31;

#[test]
fn a_call_sees_earlier_work_on_the_callers_stream_and_does_not_wait_for_later_work() {
    let Some(double) = Double::load() else { return };
    on_device(2, async |group| {
        let ordinal = 2 + group.rank();
        let (stream, reader) = (new_stream(ordinal), new_stream(ordinal));
        let slice = stream.clone_htod(&[0_u32; 5000]).unwrap();
        stream.synchronize().unwrap();
        let address = slice.device_ptr(&stream).0;
        double.delay(&stream, 300);
        // SAFETY: the slice has these elements, and outlives the call.
        let buffer = unsafe {
            result::memcpy_htod_async(address, &[21_u32; 5000], stream.cu_stream()).unwrap();
            Cuda::device(ordinal).unwrap().raw(DType::U32, address, 5000, stream.cu_stream() as usize)
        };
        double.delay(&stream, FOR_EVER);
        group.all_reduce(buffer, Op::Sum).await.unwrap();
        assert_eq!(reader.clone_dtoh(&slice).unwrap(), [42; 5000]);
    });
}

#[test]
fn a_lent_slice_is_ordered_after_its_writers_and_readers_on_any_stream() {
    let Some(double) = Double::load() else { return };
    on_device(2, async |group| {
        let [own, writer, reader] = [0; 3].map(|_| new_stream(group.rank()));
        let mut values = own.clone_htod(&[0_i16; 1001]).unwrap();
        let mut before = own.clone_htod(&[0_i16; 1001]).unwrap();
        double.delay(&writer, 300);
        writer.memcpy_htod(&[5; 1001], &mut values).unwrap();
        double.delay(&reader, 900);
        reader.memcpy_dtod(&values, &mut before).unwrap();

        group.all_reduce(lend(&mut values).slice(1..), Op::Sum).await.unwrap();
        assert_eq!(own.clone_dtoh(&before).unwrap(), [5; 1001]);
        let (lent, _) = group.all_reduce(lend(values), Op::Sum).start().await.unwrap();
        let sums = own.clone_dtoh(&lent.into_inner()).unwrap();
        assert_eq!((sums[0], &sums[1..]), (10, &[20; 1000][..]));
    });
}

#[test]
fn bytes_that_share_a_word_with_a_buffer_may_be_written_during_its_call() {
    let Some(double) = Double::load() else { return };
    on_device(1, async |group| {
        let (stream, cuda) = (new_stream(0), Cuda::device(0).unwrap());
        for polls in 0..300 {
            let mut slice = stream.clone_htod(&[0_u8; 7]).unwrap();
            let address = slice.device_ptr(&stream).0;
            // SAFETY: the slice has these elements, nothing else uses them, and it outlives the call.
            let middle = unsafe { cuda.raw(DType::U8, address + 1, 5, stream.cu_stream() as usize) };
            double.delay(&stream, polls % 8);
            stream.memcpy_htod(&[9], &mut slice.slice_mut(..1)).unwrap();
            stream.memcpy_htod(&[9], &mut slice.slice_mut(6..)).unwrap();
            group.broadcast_local(&[1_u8, 2, 3, 4, 5], middle).await.unwrap();
            assert_eq!(stream.clone_dtoh(&slice).unwrap(), [9, 1, 2, 3, 4, 5, 9]);
        }
    });
}

#[test]
fn the_threads_current_context_is_left_as_it_was() {
    let Some(_) = Double::load() else { return };
    on_device(1, async |group| {
        let call = async || {
            let buffer = Cuda::device(1).unwrap().allocate(DType::F32, 3).unwrap();
            group.reduce_local(webccl::Replicas(vec![vec![1_f32; 3]; 2]), buffer, Op::Sum).await.unwrap();
            result::ctx::get_current().unwrap()
        };
        assert_eq!(call().await, None);
        let callers = new_stream(0).context().cu_ctx();
        assert_eq!(call().await, Some(callers));
    });
}

/// The double ends the process if queued work meets memory that was freed.
#[test]
fn a_dropped_or_forgotten_call_never_outlives_its_memory_and_a_group_frees_its_own() {
    let Some(double) = Double::load() else { return };
    let stream = new_stream(4);
    let busy_slice = || -> CudaSlice<u32> {
        let slice = stream.clone_htod(&[7; 1000]).unwrap();
        double.delay(&stream, FOR_EVER);
        slice
    };
    on_device(1, async |group| {
        let mut slice = busy_slice();
        assert!(group.broadcast_local(&[7_u32; 1000], lend(&mut slice)).now_or_never().is_none());
        assert_eq!(stream.clone_dtoh(&slice).unwrap(), [7; 1000]);
        assert!(group.close().await.unwrap_err().to_string().contains("dropped a call"));
    });
    on_device(1, async |group| {
        // More calls than there are stages, so that the last has not been submitted when its slice is freed.
        let mut slices = [(); 6].map(|()| busy_slice());
        let mut loans = slices.each_mut().map(lend);
        for lent in &mut loans {
            let mut call = group.broadcast_local(&[8_u32; 1000], lent);
            assert!((&mut call).now_or_never().is_none());
            std::mem::forget(call);
        }
        drop(loans);
        assert!(slices.iter().all(|slice| slice.len() == 1000));
        drop(slices);
        stream.synchronize().unwrap();
        let mut other = busy_slice();
        stream.synchronize().unwrap();
        group.broadcast_local(&[9_u32; 1000], lend(&mut other)).await.unwrap();
        assert_eq!(stream.clone_dtoh(&other).unwrap(), [9; 1000]);
        group.abort("the test is over");
    });
    stream.synchronize().unwrap();
    assert_eq!(double.allocations(4), 0);
}

#[test]
fn a_crash_on_one_ranks_device_reaches_every_rank() {
    let Some(double) = Double::load() else { return };
    let errors = on_device(2, async |group| {
        if group.rank() == 0 {
            return group.all_reduce(&mut [0_u32; 64], Op::Sum).await.err().or(group.close().await.err());
        }
        let stream = new_stream(5);
        let mut slice = stream.clone_htod(&[0_u32; 64]).unwrap();
        double.crash(&stream);
        group.all_reduce(lend(&mut slice), Op::Sum).await.err()
    });
    let names_it = |error: &Option<Error>| matches!(error, Some(Error::RankFailed { rank: 1, cause }) if cause.contains("CUDA_ERROR_LAUNCH_FAILED"));
    assert!(errors.iter().all(names_it), "{errors:?}");
}
