//! One call that meets a failure at each sending, with the real rules for what happens next.

use std::time::Duration;

use super::{bit, pick};
use crate::policy::{
    Failure, FailureKind,
    delivery::{Cause, FailedSending, Retries, Written, ends_session},
};

/// What docs/lifecycle.md lists. Behind any other status, the server may have run the call.
const REFUSALS: [u16; 15] =
    [400, 401, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 429, 431];
const TIME_LEFT: Duration = Duration::from_secs(10);
const WAITS: [Option<Duration>; 3] = [None, Some(Duration::from_secs(1)), Some(TIME_LEFT)];

/// Each pair of bytes is one failure. Gives the number of sendings.
pub(crate) fn check(is_repeatable: bool, script: &[(u8, u8)]) -> usize {
    let (mut retries, mut runs) = (Retries::default(), 0);
    for (sendings, &(kind, detail)) in (1..).zip(script) {
        let kind = match kind {
            0 => FailureKind::Closed,
            1 => FailureKind::SessionExpired,
            2 => FailureKind::Malformed,
            _ => FailureKind::Status(397 + u16::from(kind)),
        };
        let (has_run, may_have_run) = match kind {
            FailureKind::Status(status) => {
                (!REFUSALS.contains(&status), !Written::Status(status).is_not_run())
            }
            _ => (bit(detail, 0), bit(detail, 0)),
        };
        assert_eq!(may_have_run, has_run, "the delivery of {kind:?} is wrong");
        runs += usize::from(has_run);
        assert!(runs <= 1 + usize::from(is_repeatable), "a call ran once too often");
        let asked = pick(&WAITS, detail >> 1);
        let failure = asked.into_iter().fold(Failure::new(kind, ""), Failure::with_retry_after);
        let session_ended = kind == FailureKind::Closed || ends_session(&failure, true);
        let sending = FailedSending {
            cause: Cause::Connection(&failure),
            spans_sessions: true,
            may_have_run,
            session_ended,
            is_repeatable,
            time_left: TIME_LEFT,
        };
        assert_eq!(
            retries.may_have_run(),
            runs > usize::from(has_run),
            "an earlier run is forgotten"
        );
        let on_one_session = FailedSending { spans_sessions: false, ..sending };
        assert_eq!({ retries }.after(on_one_session), None, "a `Connected` sends a call again");
        for cause in [
            Cause::Parked(&failure),
            Cause::TimedOut,
            Cause::InvalidParams,
            Cause::Refused,
            Cause::Other,
        ] {
            assert_eq!({ retries }.after(FailedSending { cause, ..sending }), None, "{cause:?}");
        }
        let (mut switched, switch) =
            (retries, FailedSending { cause: Cause::NeedsRevision, ..sending });
        let waits = [switched.after(switch), switched.after(switch)];
        assert_eq!(waits, [Some(Duration::ZERO), None], "the revision is switched once");
        let asked = asked.filter(|_| !session_ended);
        let can_help = match has_run {
            true => is_repeatable && kind != FailureKind::Malformed,
            false => session_ended || asked.is_some(),
        } && asked != Some(TIME_LEFT);
        let Some(wait) = retries.after(sending) else {
            assert!(sendings > 1 || !can_help, "a safe retry is not made");
            return sendings;
        };
        assert!(can_help && sendings <= 3, "a useless retry is made");
        assert_eq!(wait, asked.unwrap_or_default(), "Retry-After is not obeyed");
    }
    script.len() + 1
}
