//! What the hub and the ranks tell each other, from the handshake on.

#![no_main]

use std::pin::pin;
use std::task::{Context, Waker};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use webccl_core::wire::handshake::{self, Credentials, TextSocket};
use webccl_core::wire::{Joining, decode, encode};
use webccl_fuzz::Group;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes.split_first() {
        Some((0, text)) => greet(text),
        _ => drop(talk(&mut Unstructured::new(bytes))),
    }
});

/// Says its lines in turn.
struct Script<'a>(std::slice::Split<'a, u8, fn(&u8) -> bool>);

impl TextSocket for Script<'_> {
    async fn send_text(&mut self, _: &str) -> std::result::Result<(), String> {
        Ok(())
    }

    async fn receive_text(&mut self) -> std::result::Result<Vec<u8>, String> {
        self.0.next().map(<[u8]>::to_vec).ok_or_else(String::new)
    }
}

fn greet(text: &[u8]) {
    Credentials::from_url(&String::from_utf8_lossy(text)).ok();
    let (mut script, credentials) =
        (Script(text.split(|&byte| byte == b'\n')), Credentials { token: "secret".into(), job: None });
    let accept =
        handshake::accept(&mut script, &credentials, [7; 16], None, |_| -> std::result::Result<(), _> {
            panic!("it was admitted without the token")
        });
    assert!(pin!(accept).poll(&mut Context::from_waker(Waker::noop())).is_ready());
}

/// Replaces a number, or any stretch.
fn damage(text: &mut Vec<u8>, input: &mut Unstructured) -> Result<()> {
    let start = input.choose_index(text.len())?;
    if input.arbitrary()? {
        let end = (start + input.int_in_range(0..=20)?).min(text.len());
        text.splice(start..end, input.arbitrary::<Vec<u8>>()?);
    } else if let Some(digit) = text[start..].iter().position(u8::is_ascii_digit) {
        let len = text[start + digit..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let number = *input.choose(&[0, 1, 2, 3, 4, 255, 1 << 20, u32::MAX.into(), u64::MAX])?;
        text.splice(start + digit..start + digit + len, number.to_string().into_bytes());
    }
    Ok(())
}

fn talk(input: &mut Unstructured) -> Result<()> {
    let min_size = input.arbitrary::<bool>()?.then_some(2);
    let mut group = Group::new(min_size);
    while !input.is_empty() {
        let index = input.choose_index(group.nodes.len())?;
        match (input.int_in_range(0..=19)?, group.team(index), &mut group.nodes[index]) {
            (0, ..) => group.call(input)?,
            (1, _, (_, node)) => node.close(),
            (2, _, (_, node)) => node.vote(input.arbitrary()?, None),
            (3, Some(team), (_, node)) => node.regroup(&team, input.arbitrary()?),
            (4, _, (_, node)) => node.dial_failed(input.int_in_range(0..=2)?, String::new()),
            (5, _, &mut (seat, _)) => group.hub.lost(seat, String::new()),
            (6, ..) => {
                let mut text = encode(&Joining { min_size, ..Joining::default() }).into_bytes();
                damage(&mut text, input)?;
                decode(&text)
                    .into_iter()
                    .take(8_usize.saturating_sub(group.nodes.len()))
                    .for_each(|joining| group.join(joining));
            }
            (7 | 8, ..) => {
                group.hub.tick();
                group.nodes.iter_mut().for_each(|(_, node)| node.tick());
            }
            (9 | 10, ..) => std::mem::take(&mut group.frames).into_iter().for_each(|frame| group.pass(frame)),
            (11, ..) => {
                group.texts.extend(group.texts.back().cloned().map(|(_, to_hub, text)| (index, to_hub, text)))
            }
            (12..=14, ..) => {
                if let Some((.., text)) = group.texts.back_mut() {
                    damage(text, input)?;
                }
            }
            _ => std::mem::take(&mut group.texts).into_iter().for_each(|text| group.deliver(text)),
        }
        group.turn(index, None);
        group.post();
    }
    Ok(())
}
