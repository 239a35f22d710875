//! Says on standard error whom the hub has turned away, since the group may be waiting for just that rank.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use webccl_core::wire::handshake::Refusal;

use crate::system::notice;

/// However many strangers call, each kind of refusal gets one line in this time.
const QUIET: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Refusals(HashMap<Discriminant<Refusal>, Instant>);

impl Refusals {
    /// What the caller chose to send is cut short and escaped. `from` is `None` for this machine.
    pub fn report(&mut self, refusal: &Refusal, from: Option<IpAddr>) {
        let why = match refusal {
            Refusal::Token => {
                "its token is wrong; all ranks need the same WEBCCL_TOKEN, token file or printed address"
                    .into()
            }
            Refusal::Certificate => "something in between showed it another TLS certificate".into(),
            Refusal::Job { ours, theirs } => {
                let theirs: String = theirs.chars().take(100).collect();
                format!("it belongs to job {theirs:?}, and this is job {ours:?}")
            }
            Refusal::Version(version) => {
                format!("it speaks protocol version {version}; use one webccl release on all ranks")
            }
            // One that has the token is told why, and the others do not wait for a rank too many.
            Refusal::Purpose(_) | Refusal::Broken(_) => return,
        };
        if self.0.get(&discriminant(refusal)).is_none_or(|said| said.elapsed() > QUIET) {
            self.0.insert(discriminant(refusal), Instant::now());
            let place = from.map_or("this machine".into(), |address| address.to_string());
            notice(&format!("webccl: the hub turned away a rank from {place}: {why}"));
        }
    }
}
