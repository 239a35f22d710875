//! Keeps the device off a buffer's memory once the buffer is gone.
//!
//! A call that fails or is forgotten can leave batches behind, running or not yet submitted.

use std::sync::{Arc, Weak};

use crate::Cuda;
use crate::driver::DeviceBytes;

/// The right to use some memory, which a buffer and its clones share. Dropping it waits for the batches
/// that are using the memory.
pub struct Claim {
    cuda: Cuda,
    batches: Use,
    /// The memory itself, if it is webccl's.
    _bytes: Option<DeviceBytes>,
}

/// Held by a batch until it has ended.
pub type Use = Arc<()>;

/// What batches know of a claim.
pub struct Permit(Weak<Claim>, Weak<()>);

impl Claim {
    pub fn new(cuda: Cuda, bytes: Option<DeviceBytes>) -> Arc<Self> {
        Arc::new(Self { cuda, batches: Use::default(), _bytes: bytes })
    }

    pub fn permit(self: &Arc<Self>) -> Permit {
        Permit(Arc::downgrade(self), Arc::downgrade(&self.batches))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A batch that found the claim alive has been queued whole once this lock is free.
        drop(self.cuda.submitting());
        if Arc::strong_count(&self.batches) > 1 {
            self.cuda.context().synchronize();
        }
    }
}

impl Permit {
    /// Starts a use, unless the claim has ended. Hold [`Cuda::submitting`] until the work is queued.
    pub fn begin(&self) -> Option<Use> {
        self.1.upgrade().filter(|_| self.0.strong_count() > 0)
    }
}
