//! Wherever the bytes are split, the lines are those that a plain split of the whole gives.
//!
//! Input: the limit, three chunk sizes, then the stream.
#![no_main]

use mcp_tether::testkit::fuzzing;
use mcp_tether_fuzz::chunks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[limit, a, b, c], stream)) = input.split_first_chunk() else { return };
    let limit = usize::from(limit);
    let all: Vec<_> = stream.split(|byte| *byte == b'\n').collect();
    let is_endless = |line: &[u8]| unwrapped(line).len() > limit && line.len() >= 8 * limit;
    let read = all.iter().take_while(|line| !is_endless(line)).map(|line| unwrapped(line));
    let lines = read.filter(|line| (1..=limit).contains(&line.len())).map(<[u8]>::to_vec);
    let expected = (lines.collect(), all.iter().any(|line| is_endless(line)));

    assert_eq!(fuzzing::lines(&[stream], limit), expected);
    assert_eq!(fuzzing::lines(&chunks(stream, [a, b, c]), limit), expected);
});

fn unwrapped(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}
