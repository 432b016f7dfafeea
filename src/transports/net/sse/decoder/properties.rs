use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const PIECES: [&str; 14] = [
    "data: a\n",
    "data:",
    "data",
    "event: endpoint",
    "id: 7",
    "retry: 5",
    ":",
    " ",
    "é",
    "\u{feff}",
    "\n",
    "\n\n",
    "\r",
    "\r\n",
];

/// The events up to the first that is too large, which is `None`, and the id to resume from.
fn decode(chunks: &[&[u8]], limit: usize) -> (Vec<Option<Event>>, Option<Arc<str>>) {
    let (mut decoder, mut events) = (EventDecoder::new(limit), Vec::new());
    'stream: for mut chunk in chunks.iter().map(|chunk| Bytes::copy_from_slice(chunk)) {
        while let Some(event) = decoder.next(&mut chunk) {
            events.push(event.ok());
            if events.last() == Some(&None) {
                break 'stream;
            }
        }
    }
    (events, decoder.decoder.last_event_id().cloned())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_events_of_any_stream_are_the_same_wherever_its_bytes_are_split(
        pieces in vec(select(&PIECES[..]), 0..40),
        limit in 1..40_usize,
    ) {
        let stream = pieces.concat().into_bytes();
        let whole = decode(&[&stream], limit);
        prop_assert_eq!(&decode(&stream.chunks(1).collect::<Vec<_>>(), limit), &whole);
        for (start, end) in (0..stream.len()).map(|at| stream.split_at(at)) {
            prop_assert_eq!(&decode(&[start, end], limit), &whole);
        }
    }
}
