//! What a caller can pass as a buffer.

use std::any::Any;

use super::{Claim, Memories, Memory, Region};
use crate::arithmetic::{DType, Element, View};

/// Elements that a call can read or write: a slice, a `Vec`, a slice of a GPU buffer, [`Fused`](super::Fused),
/// [`Replicas`] or [`Untyped`].
///
/// This trait is sealed. Only webccl's own crates implement it, and its methods may change in any release.
pub trait Buffer: Send {
    /// Appends its memory to `into`, the same each time, or says why it cannot be used.
    #[doc(hidden)]
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String>;

    /// The buffers of a list, which as an elastic group's state may differ in type and device.
    #[doc(hidden)]
    fn parts(&mut self) -> Option<Vec<&mut dyn Buffer>> {
        None
    }

    /// What its elements stand for in an elastic group's state. Other calls have this in their request.
    #[doc(hidden)]
    fn view(&self) -> View {
        View::Plain
    }
}

macro_rules! host_buffers {
    ($([$($generics:tt)*] $type:ty => $memory:ident;)*) => {$(
        impl<T: Element, $($generics)*> Buffer for $type {
            fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
                into.push(Memory::$memory::<T>(&mut **self));
                Ok(())
            }
        }
    )*};
}

host_buffers! {
    [] &mut [T] => exclusive;
    [] Vec<T> => exclusive;
    [] Box<[T]> => exclusive;
    [const N: usize] &mut [T; N] => exclusive;
}

macro_rules! read_only_buffers {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<T: Element, $($generics)*> Buffer for $type {
            fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
                into.push(Memory::shared::<T>(&self[..]));
                Ok(())
            }
        }
    )*};
}

read_only_buffers! {
    [] &[T];
    [] &Vec<T>;
    [] std::sync::Arc<[T]>;
    [const N: usize] &[T; N];
}

impl<B: Buffer + ?Sized> Buffer for &mut B {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        (**self).lend(into)
    }

    fn parts(&mut self) -> Option<Vec<&mut dyn Buffer>> {
        (**self).parts()
    }

    fn view(&self) -> View {
        (**self).view()
    }
}

impl Buffer for Box<dyn Buffer + '_> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        (**self).lend(into)
    }

    fn parts(&mut self) -> Option<Vec<&mut dyn Buffer>> {
        (**self).parts()
    }

    fn view(&self) -> View {
        (**self).view()
    }
}

/// A buffer of `u8` that holds elements of a type known only at run time.
#[derive(Clone, Debug)]
pub struct Untyped<B>(pub DType, pub B);

impl<B: Buffer> Buffer for Untyped<B> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        let (first, dtype) = (into.len(), self.0);
        self.1.lend(into)?;
        for memory in &mut into[first..] {
            let is_bytes = memory.dtype == DType::U8 && memory.slice().is_some();
            let shift = dtype.size().trailing_zeros();
            if !is_bytes || memory.len.trailing_zeros() < shift {
                return Err(format!("an untyped buffer must be host bytes that hold whole {dtype} elements"));
            }
            (memory.dtype, memory.len) = (dtype, memory.len >> shift);
        }
        Ok(())
    }
}

/// Slices of memory that belongs to another language, where nothing keeps two calls from using the same.
/// Such calls then run in the order in which they were begun.
#[derive(Clone, Debug)]
pub struct Aliased<B>(pub B);

impl<B: Buffer> Buffer for Aliased<B> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        let first = into.len();
        self.0.lend(into)?;
        into[first..].iter_mut().for_each(|memory| memory.is_aliased = true);
        Ok(())
    }
}

/// Buffers of one length in one rank, usually one on each of its GPUs.
///
/// As the input of a reduction each contributes, and they are combined before anything is sent. Other
/// calls read the first. As an output each gets the result.
#[derive(Clone, Debug)]
pub struct Replicas<B>(pub Vec<B>);

impl<B: Buffer> Buffer for Replicas<B> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        if self.0.is_empty() {
            return Err("the list of replicas is empty".into());
        }
        self.0.iter_mut().try_for_each(|replica| replica.lend(into))
    }
}

/// What a call works on: one [`Buffer`], in place, or an `(input, output)` pair.
///
/// This trait is sealed, as [`Buffer`] is.
pub trait Buffers: Send {
    /// Appends its memories, inputs first. Returns where the outputs start: 0 if they are the inputs.
    #[doc(hidden)]
    fn lend_all<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<usize, String>;

    /// Runs when the call's turn has come, before any of its memory is used. An input that is a copy of the
    /// caller's memory is filled here, so that it has the results of earlier calls. An elastic call runs this again
    /// at each of its steps, and the copy must then stay as it is.
    #[doc(hidden)]
    fn prepare(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// Appends the regions that [`Buffers::prepare`] reads.
    #[doc(hidden)]
    fn originals(&self, _into: &mut Vec<Region>) {}

    /// The place in the order that the call takes, if it is one step of a longer call that has claimed the memory.
    #[doc(hidden)]
    fn claim(&self) -> Option<&Claim> {
        None
    }
}

impl<B: Buffer> Buffers for B {
    fn lend_all<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<usize, String> {
        self.lend(into).map(|()| 0)
    }
}

impl<I: Buffer, O: Buffer> Buffers for (I, O) {
    fn lend_all<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<usize, String> {
        self.0.lend(into)?;
        let outputs = into.len();
        self.1.lend(into).map(|()| outputs)
    }
}

/// Buffers that a background call keeps until it ends.
pub trait OwnedBuffers: Buffers + Any {}

impl<B: Buffers + Any> OwnedBuffers for B {}
