//! Cuts a byte stream into WebSocket messages, in place.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;

use super::{Control, Data, OpCode};

/// How much to read where the next frame's length is not known yet.
const SMALL: usize = 32 << 10;

/// How far to read past a frame of known length: enough for the next header, and cheap to move.
const LOOKAHEAD: usize = 256;

#[derive(Default)]
pub struct Reader {
    buffer: Vec<u8>,
    /// The bytes not yet taken.
    start: usize,
    end: usize,
    /// The length of the incomplete frame at `start`, once its header is known.
    frame_len: Option<usize>,
    /// The length of that header, if the frame is a whole binary message and is not masked.
    plain_header_len: Option<usize>,
    /// The bytes of that message that have gone elsewhere. `frame_len` leaves them out.
    diverted: usize,
    was_large: bool,
    /// The kind and the fragments so far of a message that a browser has cut up.
    fragmented: Option<OpCode>,
    fragments: Vec<u8>,
}

impl Reader {
    /// Where to read to next. Follow with [`Reader::filled`], then call [`Reader::next`] until it is empty.
    pub fn space(&mut self) -> &mut [u8] {
        // Large frames come in runs, and what is read with a header may have to be moved.
        let unknown = if self.was_large { LOOKAHEAD } else { SMALL };
        let wanted = self.frame_len.map_or(unknown, |len| len + LOOKAHEAD);
        if self.start == self.end || self.frame_len.is_none() || self.start + wanted > self.buffer.len() {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        &mut self.buffer[self.end..self.start + wanted]
    }

    /// What is here of an incomplete binary message that needs no unmasking, and its length as it was sent.
    pub fn partial(&self) -> Option<(&[u8], usize)> {
        let (frame_len, header_len) = (self.frame_len?, self.plain_header_len?);
        Some((&self.buffer[self.start + header_len..self.end], frame_len - header_len + self.diverted))
    }

    /// Cuts a stretch out of the message in [`Reader::partial`]: all that is here after its first `keep` bytes, and the
    /// `unbuffered` bytes that the caller has since read from the stream itself. [`Reader::next`] returns it without them.
    pub fn divert(&mut self, keep: usize, unbuffered: usize) {
        let (Some(frame_len), Some(header_len)) = (&mut self.frame_len, self.plain_header_len) else {
            return;
        };
        let end = self.start + header_len + keep;
        let len = self.end - end + unbuffered;
        *frame_len -= len;
        self.diverted += len;
        self.end = end;
    }

    /// How many bytes have been cut out of the next message.
    pub fn diverted(&self) -> usize {
        self.diverted
    }

    pub fn filled(&mut self, len: usize) {
        self.end += len;
    }

    /// The next whole message or control frame. One longer than `limit` is refused on sight of its header.
    pub fn next(&mut self, limit: usize) -> Result<Option<(OpCode, &[u8])>, String> {
        loop {
            let mut cursor = Cursor::new(&self.buffer[self.start..self.end]);
            let Some((header, len)) = FrameHeader::parse(&mut cursor).map_err(|error| error.to_string())?
            else {
                return Ok(None);
            };
            let before = if self.fragmented.is_some() && header.opcode == OpCode::Data(Data::Continue) {
                self.fragments.len()
            } else {
                0
            };
            if len > limit.saturating_sub(before) as u64 {
                return Err(format!("it sent a message of more than {limit} bytes"));
            }
            let payload_start = self.start + cursor.position() as usize;
            let payload = payload_start..payload_start + len as usize - self.diverted;
            self.frame_len = (payload.end > self.end).then_some(payload.end - self.start);
            let mask = header.mask.filter(|mask| *mask != [0; 4]);
            if self.frame_len.is_some() {
                let is_plain =
                    header.opcode == OpCode::Data(Data::Binary) && header.is_final && mask.is_none();
                self.plain_header_len = is_plain.then_some(payload.start - self.start);
                return Ok(None);
            }
            self.start = payload.end;
            self.diverted = 0;
            self.was_large = len > SMALL as u64;
            if let Some(mask) = mask {
                unmask(&mut self.buffer[payload.clone()], mask);
            }

            match (header.opcode, self.fragmented) {
                (OpCode::Control(Control::Close), _) => return Err("it closed the connection".into()),
                (OpCode::Control(_), _) => return Ok(Some((header.opcode, &self.buffer[payload]))),
                (OpCode::Data(Data::Continue), Some(opcode)) => {
                    self.fragments.extend_from_slice(&self.buffer[payload]);
                    if header.is_final {
                        self.fragmented = None;
                        return Ok(Some((opcode, &self.fragments)));
                    }
                }
                (OpCode::Data(Data::Continue), None) | (_, Some(_)) => {
                    return Err("it sent fragments out of order".into());
                }
                (opcode, None) if header.is_final => return Ok(Some((opcode, &self.buffer[payload]))),
                (opcode, None) => {
                    self.fragmented = Some(opcode);
                    self.fragments.clear();
                    self.fragments.extend_from_slice(&self.buffer[payload]);
                }
            }
        }
    }

    /// The bytes after the last whole message, for a transport that goes on without WebSocket's framing.
    #[allow(
        dead_code,
        reason = "the present transports all keep the framing, or send no frames on their socket"
    )]
    pub fn into_unread(self) -> Vec<u8> {
        self.buffer[self.start..self.end].to_vec()
    }

    /// Gives back the memory of past large messages.
    pub fn shrink(&mut self) {
        if self.start == self.end && self.fragmented.is_none() {
            *self = Self::default();
        }
    }
}

fn unmask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut::<4>();
    words
        .iter_mut()
        .for_each(|word| *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes());
    rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

#[cfg(test)]
mod tests {
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;

    use super::*;

    fn masked(payload: &[u8], opcode: OpCode, is_final: bool) -> Vec<u8> {
        let header = FrameHeader { opcode, is_final, mask: Some([1, 2, 3, 4]), ..FrameHeader::default() };
        let mut bytes = Vec::new();
        Frame::from_payload(header, payload.to_vec().into()).format(&mut bytes).unwrap();
        bytes
    }

    fn read_all(mut stream: &[u8], step: usize, limit: usize) -> Result<Vec<Vec<u8>>, String> {
        let (mut reader, mut messages) = (Reader::default(), Vec::new());
        while !stream.is_empty() {
            let space = reader.space();
            let len = space.len().min(step).min(stream.len());
            assert!(len > 0);
            space[..len].copy_from_slice(stream.split_off(..len).unwrap());
            reader.filled(len);
            while let Some((_, message)) = reader.next(limit)? {
                messages.push(message.to_vec());
            }
        }
        Ok(messages)
    }

    #[test]
    fn reads_what_tungstenite_writes_however_it_is_cut() {
        let long: Vec<u8> = (0..70_001_u32).map(|index| (index % 251) as u8).collect();
        let stream = [
            masked(b"", OpCode::Data(Data::Binary), true),
            masked(&long, OpCode::Data(Data::Binary), true),
            masked(&long[..301], OpCode::Data(Data::Binary), false),
            masked(b"ping", OpCode::Control(Control::Ping), true),
            masked(&long[301..], OpCode::Data(Data::Continue), true),
            masked(b"end", OpCode::Data(Data::Text), true),
        ];
        for step in [1, 7, 4096, usize::MAX] {
            assert_eq!(
                read_all(&stream.concat(), step, long.len()).unwrap(),
                [b"", &long[..], b"ping", &long, b"end"]
            );
        }
    }

    #[test]
    fn a_diverted_stretch_is_cut_out_of_its_message_only() {
        let mut reader = Reader::default();
        let feed = |reader: &mut Reader, bytes: &[u8]| {
            reader.space()[..bytes.len()].copy_from_slice(bytes);
            reader.filled(bytes.len());
            reader.next(100).unwrap().map(|(_, message)| message.to_vec())
        };
        assert_eq!(feed(&mut reader, b"\x82\x0aabcd"), None);
        // "cd" was here, and "ef" is read past the reader.
        reader.divert(2, 2);
        assert_eq!(feed(&mut reader, b"g"), None);
        assert_eq!((reader.partial(), reader.diverted()), (Some((&b"abg"[..], 10)), 4));
        reader.divert(2, 1);
        assert_eq!(feed(&mut reader, b"ij\x82\x03xy").unwrap(), b"abij");
        assert_eq!((feed(&mut reader, b"z").unwrap(), reader.diverted()), (b"xyz".to_vec(), 0));
    }

    #[test]
    fn refuses_long_messages_and_stray_fragments() {
        let announces_a_terabyte = [0x82, 127, 0, 0, 1, 0, 0, 0, 0, 0];
        assert!(read_all(&announces_a_terabyte, 100, 1000).unwrap_err().contains("more than 1000"));
        let start = masked(&[0; 600], OpCode::Data(Data::Binary), false);
        let more = masked(&[0; 600], OpCode::Data(Data::Continue), false);
        assert!(read_all(&[&start[..], &more].concat(), 100, 1000).unwrap_err().contains("more than 1000"));
        assert!(read_all(&more, 100, 1000).unwrap_err().contains("out of order"));
    }
}
