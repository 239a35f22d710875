//! One test binary, since each would link wgpu anew.

mod arithmetic;
mod bindings;
mod browser;
mod bundle;
mod calls;
mod checker;
mod checkpoint;
mod churn;
mod collectives;
mod commands;
mod compression;
#[cfg(target_os = "linux")]
mod cuda;
mod elastic;
mod elastic_state;
#[cfg(unix)]
mod faults;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod float_modes;
mod gpu;
mod gpu_faults;
mod hub;
mod insight;
mod javascript;
#[cfg(unix)]
mod launchers;
mod links;
mod messages;
mod mistakes;
#[cfg(unix)]
mod networks;
mod order;
#[cfg(unix)]
mod processes;
mod regions;
#[cfg(unix)]
mod rounds;
mod routes;
mod scale;
mod shaders;
#[cfg(unix)]
mod shell;
mod simulated;
#[cfg(unix)]
mod strangers;
mod structure;
mod tab_faults;
mod waits;
