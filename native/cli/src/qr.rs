//! A link as a QR code in the terminal.

use std::io::{IsTerminal, Write};

use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

/// Scanners want dark on light, whatever the terminal's own colours.
const BLACK_ON_WHITE: &str = "\x1b[38;5;16;48;5;231m";
const RESET: &str = "\x1b[0m";

/// Draws on standard error, but only on a terminal: the link holds the token, which must stay out of logs.
pub fn show(link: &str) {
    let mut out = std::io::stderr().lock();
    if out.is_terminal()
        && let Ok(code) = QrCode::with_error_correction_level(link, EcLevel::L)
    {
        for line in code.render::<Dense1x2>().build().lines() {
            writeln!(out, "{BLACK_ON_WHITE}{line}{RESET}").ok();
        }
    }
}
