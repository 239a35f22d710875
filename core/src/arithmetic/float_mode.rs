//! Shields arithmetic from the floating-point mode of the calling thread.
//!
//! A thread can be set to flush subnormals or to round another way, as `torch.set_flush_denormal` and
//! libraries built with `-ffast-math` do. Its rank would then get other bits, or other plans, than the rest.

#![allow(unsafe_code)]

/// Runs `work` with subnormals kept, rounding to nearest and no traps, and then puts the thread's mode back.
#[inline(always)]
pub(crate) fn in_default_mode<T>(work: impl FnOnce() -> T) -> T {
    if cfg!(target_arch = "wasm32") {
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    run(&mut || result = work.take().map(|work| work()));
    result.expect("the work has run")
}

fn run(work: &mut dyn FnMut()) {
    let mode = register::read();
    let _restore = (mode & register::CONTROL_BITS != register::DEFAULT).then(|| {
        register::write(register::DEFAULT);
        Restore(mode)
    });
    // The optimiser knows of no mode, and would be free to move arithmetic across the switch. After a
    // volatile read it cannot know what is called, and so must leave the call in its place.
    // SAFETY: the pointer is to a local, whose original is not used again.
    let work = unsafe { (&raw const work).read_volatile() };
    work();
}

struct Restore(register::Bits);

impl Drop for Restore {
    fn drop(&mut self) {
        register::write(self.0);
    }
}

/// MXCSR.
#[cfg(all(any(target_arch = "x86", target_arch = "x86_64"), target_feature = "sse2"))]
mod register {
    use std::arch::asm;

    pub type Bits = u32;
    /// The lowest six only record the exceptions so far.
    pub const CONTROL_BITS: Bits = 0xffc0;
    pub const DEFAULT: Bits = 0x1f80;

    pub fn read() -> Bits {
        let mut bits = 0;
        // SAFETY: it writes the four bytes of `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    pub fn write(bits: Bits) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the thread came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Bits = u64;
    pub const CONTROL_BITS: Bits = Bits::MAX;
    pub const DEFAULT: Bits = 0;

    pub fn read() -> Bits {
        let bits;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    pub fn write(bits: Bits) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the thread came with.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

/// WebAssembly has no modes, and other processors' are left alone.
#[cfg(not(any(
    all(any(target_arch = "x86", target_arch = "x86_64"), target_feature = "sse2"),
    target_arch = "aarch64"
)))]
mod register {
    pub type Bits = u32;
    pub const CONTROL_BITS: Bits = Bits::MAX;
    pub const DEFAULT: Bits = 0;

    pub fn read() -> Bits {
        DEFAULT
    }

    pub fn write(_: Bits) {}
}
