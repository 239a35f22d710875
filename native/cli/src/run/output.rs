//! Merges the ranks' output without splitting lines.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Stderr, Stdout};
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;
use webccl::Rank;

/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 16 << 20;

pub struct Output {
    stdout: Mutex<Stdout>,
    stderr: Mutex<Stderr>,
    /// Set once either has lost its reader. Nothing is written after that.
    is_unread: watch::Sender<bool>,
}

impl Output {
    pub fn new() -> Self {
        Self {
            stdout: Mutex::new(tokio::io::stdout()),
            stderr: Mutex::new(tokio::io::stderr()),
            is_unread: watch::Sender::new(false),
        }
    }

    pub fn is_unread(&self) -> bool {
        *self.is_unread.borrow()
    }

    /// Waits until a reader has gone, as `head` does.
    pub async fn unread(&self) {
        self.is_unread.subscribe().wait_for(|is_unread| *is_unread).await.ok();
    }

    pub async fn say(&self, line: &str) {
        self.write(&self.stderr, format!("{line}\n").as_bytes()).await.ok();
    }

    /// Passes a rank's standard output on as it is. A last line is ended, so that no other joins it.
    pub async fn pass(&self, pipe: impl AsyncRead + Unpin, is_over: &watch::Sender<bool>) -> io::Result<()> {
        each_lines(pipe, b"\n", is_over, async |lines| self.write(&self.stdout, lines).await).await
    }

    /// Passes a rank's standard error on with its rank before each line. A carriage return ends a line
    /// too, so that progress bars work.
    pub async fn label(
        &self,
        rank: Rank,
        pipe: impl AsyncRead + Unpin,
        is_over: &watch::Sender<bool>,
    ) -> io::Result<()> {
        let (label, ends) = (format!("[rank {rank}] "), b"\n\r");
        each_lines(pipe, ends, is_over, async |lines| {
            let lines = lines.split_inclusive(|byte| ends.contains(byte));
            let labelled = lines.flat_map(|line| [if line.len() > 1 { label.as_bytes() } else { b"" }, line]);
            self.write(&self.stderr, &labelled.collect::<Vec<_>>().concat()).await
        })
        .await
    }

    async fn write(&self, to: &Mutex<impl AsyncWrite + Unpin>, bytes: &[u8]) -> io::Result<()> {
        let mut to = to.lock().await;
        if self.is_unread() {
            return Ok(());
        }
        match to.write_all(bytes).await.and(to.flush().await) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_unread.send_replace(true),
            written => return written,
        };
        Ok(())
    }
}

async fn each_lines(
    mut pipe: impl AsyncRead + Unpin,
    ends: &[u8],
    is_over: &watch::Sender<bool>,
    emit: impl AsyncFn(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut pending, mut is_over) = (Vec::with_capacity(64 << 10), is_over.subscribe());
    loop {
        let old = pending.len();
        // A daemon that the rank started may keep the pipe open for ever.
        let abandoned = async {
            is_over.wait_for(|is_over| *is_over).await.ok();
            sleep(Duration::from_millis(100)).await;
        };
        let len = tokio::select! {
            biased;
            len = pipe.read_buf(&mut pending) => len?,
            () = abandoned => 0,
        };
        if len == 0 {
            return if pending.is_empty() { Ok(()) } else { emit(&[&pending[..], b"\n"].concat()).await };
        }
        let whole = pending[old..].iter().rposition(|byte| ends.contains(byte)).map(|last| old + last + 1);
        if let Some(whole) = whole.or((pending.len() >= LONGEST_LINE).then_some(pending.len())) {
            emit(&pending[..whole]).await?;
            pending.drain(..whole);
        }
    }
}
