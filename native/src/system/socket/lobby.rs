//! Accepts connections, and bounds those that have yet to prove the token.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::system::open_files;

/// The most strangers at one listener: connections that have yet to prove the token. The oldest makes way for the next.
const MAX_STRANGERS: usize = 128;

/// The time that a stranger gets however many follow, so that a large group can join all at once.
const GRACE_PERIOD: Duration = Duration::from_millis(500);

/// Long enough for a tab that is busy half-way through its handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(150);

/// Tries, 100 ms apart, for which a lack of open files may still pass by itself.
const MOST_TRIES: u32 = 10;

/// The process can open no more sockets.
pub struct OutOfFiles;

pub struct Lobby {
    listener: TcpListener,
    strangers: VecDeque<(Instant, oneshot::Sender<()>)>,
}

/// A stranger's place in the lobby. Dropping it makes the connection a member's.
pub struct Permit(oneshot::Receiver<()>);

impl Lobby {
    /// Needs a runtime.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // Elsewhere this would let others take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        #[cfg(target_os = "linux")]
        super::forks::keep_from_forks(&socket);
        Ok(Self { listener: socket.listen(webccl_core::MAX_RANKS as u32)?, strangers: VecDeque::new() })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// The next connection. Failures pass, but one is returned if members alone use up the open files.
    pub async fn accept(&mut self) -> Result<(TcpStream, Permit), OutOfFiles> {
        let mut tries_without_files = 0;
        let stream = loop {
            match self.listener.accept().await {
                Ok((stream, _)) => break stream,
                Err(error) if open_files::are_used_up(&error) => {
                    self.strangers.retain(|(_, permit)| !permit.is_closed());
                    match self.strangers.front() {
                        Some((since, _)) if since.elapsed() > GRACE_PERIOD => {
                            drop(self.strangers.pop_front())
                        }
                        Some(_) => {}
                        None if !self.has_caller() => {}
                        None if tries_without_files == MOST_TRIES => return Err(OutOfFiles),
                        None => tries_without_files += 1,
                    }
                }
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            sleep(Duration::from_millis(100)).await;
        };
        super::tune(&stream);
        loop {
            self.strangers.retain(|(_, permit)| !permit.is_closed());
            if self.strangers.len() < MAX_STRANGERS {
                break;
            }
            if self.strangers[0].0.elapsed() > GRACE_PERIOD {
                self.strangers.pop_front();
            } else {
                sleep(Duration::from_millis(5)).await;
            }
        }
        let (sender, permit) = oneshot::channel();
        self.strangers.push_back((Instant::now(), sender));
        Ok((stream, Permit(permit)))
    }

    /// At the limit of open files, accepting fails even if nobody is there.
    fn has_caller(&self) -> bool {
        #[cfg(unix)]
        {
            use rustix::event::{PollFd, PollFlags, Timespec, poll};
            poll(&mut [PollFd::new(&self.listener, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
        }
        #[cfg(not(unix))]
        true
    }
}

impl Permit {
    /// Runs `work` until the stranger has to make way.
    pub async fn run<T>(&mut self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        tokio::select! {
            result = work => result,
            _ = &mut self.0 => Err("too many strangers came after it".into()),
        }
    }

    /// [`Permit::run`], for a limited time.
    pub async fn run_with_timeout<T>(
        &mut self,
        work: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        super::within(HANDSHAKE_TIMEOUT, self.run(work)).await.ok_or("it stayed silent")?
    }
}
