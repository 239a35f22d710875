//! The native driver's own ring, on a model of shared memory. `scripts/loom` runs these tests.

#![cfg(all(test, loom))]

mod mapping;
#[path = "../../../native/src/system/driver/transport/shared_memory/ring.rs"]
mod ring;

use loom::sync::mpsc;
use loom::thread;

use crate::mapping::RingMemory;
use crate::ring::{Reader, Writer};

/// Takes three of the ring's eight lines. Two such records fill it, and a third has to skip to the start.
const LONG: usize = 128;

fn ring() -> (Writer, Reader) {
    let memory = RingMemory::new();
    (Writer::new(memory.clone()), Reader::new(memory))
}

/// Each record has bytes of its own, and every other one is continued.
fn push(writer: &mut Writer, number: u8, len: usize) -> bool {
    let bytes = vec![number + 1; len];
    writer.push([&bytes[..len / 2], &bytes[len / 2..]], number % 2 == 1)
}

fn pop(reader: &mut Reader, number: u8, len: usize) -> bool {
    let check = |record: &[u8], is_continued| {
        assert_eq!((record, is_continued), (&vec![number + 1; len][..], number % 2 == 1));
    };
    reader.pop(check).unwrap()
}

/// Passes records of these lengths between two threads, neither of which waits. What is left passes afterwards.
fn pass(lens: &'static [usize]) {
    loom::model(move || {
        let (mut writer, mut reader) = ring();
        let writing = thread::spawn(move || {
            let pushed = (0..).zip(lens).take_while(|&(number, &len)| push(&mut writer, number, len)).count();
            (writer, pushed)
        });
        let popped = (0..).zip(lens).take_while(|&(number, &len)| pop(&mut reader, number, len)).count();
        let (mut writer, pushed) = writing.join().unwrap();
        for (number, &len) in lens.iter().enumerate().skip(popped) {
            assert!(number < pushed || push(&mut writer, number as u8, len));
            assert!(pop(&mut reader, number as u8, len));
        }
        assert!(!reader.has_record());
    });
}

#[test]
fn records_arrive_whole_and_in_order() {
    pass(&[0, 1, 57]);
}

#[test]
fn a_record_that_does_not_fit_before_the_end_skips_to_the_start() {
    pass(&[LONG, LONG, LONG]);
}

#[test]
fn an_old_payload_is_never_taken_for_a_record() {
    pass(&[LONG, LONG, 100, 1, 1]);
}

#[test]
fn a_reader_sees_the_record_or_is_woken() {
    loom::model(|| {
        let (mut writer, reader) = ring();
        let writing = thread::spawn(move || push(&mut writer, 0, 1) && writer.take_wakeup_request());
        reader.request_wakeup();
        let has_seen = reader.has_record();
        assert!(writing.join().unwrap() || has_seen);
    });
}

#[test]
fn a_writer_sees_the_room_or_is_woken() {
    loom::model(|| {
        let (mut writer, mut reader) = ring();
        assert!(push(&mut writer, 0, LONG) && push(&mut writer, 1, LONG) && !writer.has_room(100));
        let reading = thread::spawn(move || pop(&mut reader, 0, LONG) && reader.take_wakeup_request());
        writer.request_wakeup();
        let has_seen = writer.has_room(100);
        assert!(reading.join().unwrap() || has_seen);
    });
}

/// The driver's own protocol, with channels for its socket. loom reports a lost wake-up as a deadlock.
#[test]
fn ends_that_sleep_whenever_they_must_wait_both_finish() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let (mut writer, mut reader) = ring();
        let ((wake_reader, reader_wakeups), (wake_writer, writer_wakeups)) =
            (mpsc::channel(), mpsc::channel());
        let writing = thread::spawn(move || {
            for number in 0..3 {
                while !push(&mut writer, number, LONG) {
                    writer.request_wakeup();
                    if !writer.has_room(LONG) {
                        writer_wakeups.recv().unwrap();
                    }
                }
                if writer.take_wakeup_request() {
                    wake_reader.send(()).unwrap();
                }
            }
            writer_wakeups
        });
        for number in 0..3 {
            while !pop(&mut reader, number, LONG) {
                reader.request_wakeup();
                if !reader.has_record() {
                    reader_wakeups.recv().unwrap();
                }
            }
            if reader.take_wakeup_request() {
                wake_writer.send(()).unwrap();
            }
        }
        writing.join().unwrap();
    });
}
