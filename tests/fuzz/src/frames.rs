//! What arrives on a link: WebSocket frames, and webccl's frames inside them.

#![no_main]

#[allow(dead_code)]
#[path = "../../../native/src/system/socket/reader.rs"]
mod reader;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use webccl_fuzz::Group;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.first().is_some_and(|first| first % 4 == 0) {
        read(&bytes[1..], usize::from(bytes[0]) + 1).ok();
    } else {
        exchange(&mut Unstructured::new(bytes)).ok();
    }
});

fn read(stream: &[u8], step: usize) -> std::result::Result<(), String> {
    let mut reader = reader::Reader::default();
    for piece in stream.chunks(step.min(256)) {
        reader.space()[..piece.len()].copy_from_slice(piece);
        reader.filled(piece.len());
        while let Some((_, message)) = reader.next(1000)? {
            assert!(message.len() <= 1000);
        }
        assert!(reader.partial().is_none_or(|(start, len)| start.len() < len));
        if step.is_multiple_of(3)
            && let Some((start @ [_, ..], len)) = reader.partial()
        {
            let unread = len - reader.diverted() - start.len();
            reader.divert(1, unread / 2);
        }
        reader.shrink();
    }
    Ok(())
}

fn exchange(input: &mut Unstructured) -> Result<()> {
    let mut group = Group::new(None);
    input.bytes(1)?;
    while !input.is_empty() {
        let Some(mut frame) = group.frames.pop_front() else {
            group.call(input)?;
            continue;
        };
        match input.int_in_range(0..=15)? {
            0 => frame.2 = input.arbitrary()?,
            1 => frame.2.resize(input.int_in_range(0..=2000)?, 0xff),
            2 => group.pass(frame.clone()),
            3 => group.call(input)?,
            4 => frame.1 = (frame.1 + 1) % 3,
            5..=7 => {
                for _ in 0..input.int_in_range(1..=4)? {
                    let index = input.choose_index(frame.2.len().min(256))?;
                    frame.2[index] = input.arbitrary()?;
                }
            }
            _ => {}
        }
        if frame.0 != frame.1 {
            group.pass(frame);
        }
    }
    Ok(())
}
