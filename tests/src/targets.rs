//! How a benchmark holds its figures against their targets.

use std::process::ExitCode;

#[derive(Default)]
pub struct Targets {
    missed: usize,
}

impl Targets {
    /// The last cell of a row.
    pub fn judge(&mut self, is_met: bool) -> &'static str {
        self.missed += usize::from(!is_met);
        if is_met { "met" } else { "MISSED" }
    }

    pub fn exit_code(self) -> ExitCode {
        if self.missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
