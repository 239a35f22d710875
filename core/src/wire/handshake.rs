//! The first four messages on every socket. Both ends prove that they know the token without sending
//! it, so whoever else listens on a port learns nothing. Where the dialler has no other reason to trust a
//! TLS certificate, its proof covers the one that it saw, so nobody can sit in the middle.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::{Address, Joining, VERSION, decode, encode};
use crate::Rank;

/// The largest handshake message.
pub const MAX_MESSAGE: usize = 4096;

/// How long a hub may take over a handshake.
pub const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

/// The refusal of a dialler that does not know the token.
pub const WRONG_TOKEN: &str = "the token is wrong";

/// The refusal of a rank that has come for the next group, while the last one's hub is still there.
pub const NEXT_GROUP: &str = "the hub still serves the group before";

/// Why the end that listens did not take a socket. Its text is what the dialler is told.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Refusal {
    #[error("{WRONG_TOKEN}")]
    Token,
    #[error("something in between shows a TLS certificate that this machine does not trust")]
    Certificate,
    #[error("it belongs to job {ours:?}, not to job {theirs:?}")]
    Job { ours: String, theirs: String },
    #[error("it speaks protocol version {VERSION}, not version {0}; use one webccl release on all ranks")]
    Version(u32),
    /// The dialler proved itself, but cannot have what it came for.
    #[error("{0}")]
    Purpose(String),
    /// The socket closed, or the dialler made no sense.
    #[error("{0}")]
    Broken(String),
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self::Broken(cause)
    }
}

/// A socket that carries the handshake.
#[allow(async_fn_in_trait, reason = "each driver knows its own sockets' futures")]
pub trait TextSocket {
    /// Sends a text message.
    async fn send_text(&mut self, text: &str) -> Result<(), String>;
    /// Waits for the next message.
    async fn receive_text(&mut self) -> Result<Vec<u8>, String>;
}

/// What the members of one job share.
#[derive(Clone)]
pub struct Credentials {
    /// The secret.
    pub token: String,
    /// Tells jobs apart where they share a token. A hub with a token of its own needs none.
    pub job: Option<String>,
}

/// Why a socket was opened.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Purpose {
    /// To be a rank's control socket.
    Join(Joining),
    /// To carry a link's frames as its messages: from a tab to a rank, or through the hub, which joins both ends.
    Link(LinkId),
    /// To set up a link between native ranks, by the transport of this name.
    Transport(LinkId, String),
}

/// Names one end of a link. Each epoch has its own links, so no frame outlives one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct LinkId {
    pub epoch: u32,
    pub from: Rank,
    pub to: Rank,
}

impl LinkId {
    /// The other end.
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

/// A random number that is used once.
pub type Nonce = [u8; 16];

/// The browser bundle only dials, and is spared the code for the other end.
#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
enum Message {
    #[cfg_attr(bundle, serde(skip_deserializing))]
    Knock { version: u32, nonce: Nonce },
    #[cfg_attr(bundle, serde(skip_serializing))]
    Challenge { nonce: Nonce },
    #[cfg_attr(bundle, serde(skip_deserializing))]
    Hello { proof: String, job: Option<String>, certificate: Option<String>, purpose: Purpose },
    #[cfg_attr(bundle, serde(skip_serializing))]
    Accept { proof: String },
    #[cfg_attr(bundle, serde(skip_serializing))]
    Refuse(String),
}

impl Credentials {
    /// Splits a hub's URL into its address and the token in its fragment.
    pub fn from_url(url: &str) -> Result<(Address, Self), String> {
        let address = url.trim().parse()?;
        let parts = url.trim().split_once('#').filter(|(_, token)| !token.is_empty());
        let (_, token) =
            parts.ok_or("the hub's address has no token; it must end in #TOKEN, as it was printed")?;
        Ok((address, Self { token: token.into(), job: None }))
    }

    fn mac(&self, role: &str, nonces: &[Nonce; 2]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(self.token.as_bytes()).expect("HMAC takes any key");
        mac.chain_update(role).chain_update(nonces.as_flattened())
    }

    fn prove(&self, role: &str, nonces: &[Nonce; 2]) -> String {
        hex::encode(self.mac(role, nonces).finalize().into_bytes())
    }

    fn verify(&self, role: &str, nonces: &[Nonce; 2], proof: &str) -> bool {
        hex::decode(proof).is_ok_and(|proof| self.mac(role, nonces).verify_slice(&proof).is_ok())
    }
}

async fn exchange(socket: &mut impl TextSocket, message: Message) -> Result<Message, String> {
    socket.send_text(&encode(&message)).await?;
    match decode(&socket.receive_text().await?)? {
        Message::Refuse(reason) => Err(reason),
        answer => Ok(answer),
    }
}

const OUT_OF_TURN: &str = "the other end does not follow webccl's handshake";

/// All that a dialler's proof covers besides the nonces.
fn claim(job: &Option<String>, certificate: &Option<String>, purpose: &Purpose) -> String {
    encode(&("dial", job, certificate, purpose))
}

/// The handshake of the end that opened the socket. `certificate` is the fingerprint of the other end's,
/// unless an authority vouches for that.
pub async fn dial(
    socket: &mut impl TextSocket,
    credentials: &Credentials,
    nonce: Nonce,
    certificate: Option<String>,
    purpose: Purpose,
) -> Result<(), String> {
    let Message::Challenge { nonce: theirs } =
        exchange(socket, Message::Knock { version: VERSION, nonce }).await?
    else {
        return Err(OUT_OF_TURN.into());
    };
    let nonces = [nonce, theirs];
    let hello = Message::Hello {
        proof: credentials.prove(&claim(&credentials.job, &certificate, &purpose), &nonces),
        job: credentials.job.clone(),
        certificate,
        purpose,
    };
    match exchange(socket, hello).await? {
        Message::Accept { proof } if credentials.verify("accept", &nonces, &proof) => Ok(()),
        _ => Err("the other end does not know the token".into()),
    }
}

/// The handshake of the end that listens. Once the dialler has proved itself, `admit` can still refuse
/// its purpose. `own_certificate` is the fingerprint of the one that this end showed.
pub async fn accept<T>(
    socket: &mut impl TextSocket,
    credentials: &Credentials,
    nonce: Nonce,
    own_certificate: Option<&str>,
    admit: impl FnOnce(Purpose) -> Result<T, String>,
) -> Result<T, Refusal> {
    let Message::Knock { version, nonce: theirs } = decode(&socket.receive_text().await?)? else {
        return Err(Refusal::Broken(OUT_OF_TURN.into()));
    };
    let nonces = [theirs, nonce];
    let verdict = if version == VERSION {
        match exchange(socket, Message::Challenge { nonce }).await? {
            Message::Hello { proof, job, certificate, purpose }
                if !credentials.verify(&claim(&job, &certificate, &purpose), &nonces, &proof) =>
            {
                Err(Refusal::Token)
            }
            Message::Hello { certificate: Some(seen), .. } if Some(&*seen) != own_certificate => {
                Err(Refusal::Certificate)
            }
            Message::Hello { job, .. } if job != credentials.job => {
                let [ours, theirs] = [credentials.job.clone(), job].map(Option::unwrap_or_default);
                Err(Refusal::Job { ours, theirs })
            }
            Message::Hello { purpose, .. } => admit(purpose).map_err(Refusal::Purpose),
            _ => Err(Refusal::Broken(OUT_OF_TURN.into())),
        }
    } else {
        Err(Refusal::Version(version))
    };
    let answer = match &verdict {
        Ok(_) => Message::Accept { proof: credentials.prove("accept", &nonces) },
        Err(refusal) => Message::Refuse(refusal.to_string()),
    };
    socket.send_text(&encode(&answer)).await?;
    verdict
}
