//! What can be made of a line or an event that is not clean JSON.

use serde::de::IgnoredAny;

use super::{Outline, Skimmer, inbound::repaired, read_frame};

/// What a frame holds, unless it is only a log that quotes it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Salvaged<'a> {
    /// A readable message, with other text beside it.
    Message(Outline, &'a [u8]),
    /// A reply that cannot be read, and why, as the end of a sentence about it.
    BrokenReply(u64, String),
}

/// Follows a message that a line break has cut, to find its id in a later frame.
#[derive(Debug, Default)]
pub(crate) struct Salvager(Option<Box<Skimmer>>);

impl Salvager {
    /// For a frame in which [`read_frame`] has found nothing.
    pub fn read(&mut self, frame: &[u8], mut visit: impl FnMut(Salvaged<'_>)) {
        let text = repaired(frame);
        let text = text.as_bytes();
        let mut skimmer = Skimmer::default();
        skim_line(&mut skimmer, text, |outline, span| {
            let message = &text[span.start..span.end.min(text.len())];
            if read_frame(message, |_, _| {}) {
                visit(Salvaged::Message(outline, message));
            } else if let Outline::Reply(id) = outline {
                let cause = serde_json::from_slice::<IgnoredAny>(message).err();
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                visit(Salvaged::BrokenReply(id, format!("is not valid JSON{cause}")));
            }
        });
        if let Some(earlier) = self.0.take().filter(|_| !frame.starts_with(b"{")) {
            skimmer = *earlier;
            skim_line(&mut skimmer, text, |outline, _| {
                if let Outline::Reply(id) = outline {
                    visit(Salvaged::BrokenReply(id, "is spread over several lines".into()));
                }
            });
        }
        self.0 = skimmer.is_inside_an_object().then(|| Box::new(skimmer));
    }
}

fn skim_line(
    skimmer: &mut Skimmer,
    line: &[u8],
    mut visit: impl FnMut(Outline, std::ops::Range<usize>),
) {
    skimmer.feed(line, &mut visit);
    skimmer.feed(b"\n", &mut visit);
    if let Some((outline, span)) = skimmer.unfinished() {
        visit(outline, span);
    }
}
