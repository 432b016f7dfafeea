//! How long does an attempt get? A download that is cut short starts from nothing, so the same
//! limit would cut it short every time.

use std::time::Duration;

/// A launcher that really hangs keeps its calls waiting, so its time grows only this far.
const MOST_DOUBLINGS: u32 = 3;
const LONGEST: Duration = Duration::from_secs(600);

/// The extra time of a server that may still have to be downloaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DownloadTime {
    doublings: u32,
}

/// What is known about an attempt whose time ran out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimedOut {
    pub may_download: bool,
    /// The server answered the handshake, so its download is over.
    pub has_answered: bool,
}

impl DownloadTime {
    pub fn limit(self, connect_timeout: Duration, has_connected: bool) -> Duration {
        let factor = if has_connected { 1 } else { 1 << self.doublings };
        connect_timeout.saturating_mul(factor).min(LONGEST).max(connect_timeout)
    }

    pub fn timed_out(&mut self, TimedOut { may_download, has_answered }: TimedOut) {
        if may_download && !has_answered {
            self.doublings = MOST_DOUBLINGS.min(self.doublings + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SILENT_LAUNCHER: TimedOut = TimedOut { may_download: true, has_answered: false };

    /// The seconds of five attempts that all time out.
    fn limits(seconds: u64, has_connected: bool, attempt: TimedOut) -> [u64; 5] {
        let mut time = DownloadTime::default();
        [(); 5].map(|()| {
            let limit = time.limit(Duration::from_secs(seconds), has_connected);
            time.timed_out(attempt);
            limit.as_secs()
        })
    }

    #[test]
    fn a_silent_launcher_gets_twice_the_time_up_to_eight_times_or_ten_minutes() {
        assert_eq!(limits(60, false, SILENT_LAUNCHER), [60, 120, 240, 480, 480]);
        assert_eq!(limits(200, false, SILENT_LAUNCHER), [200, 400, 600, 600, 600]);
    }

    #[test]
    fn no_attempt_gets_less_than_its_setting() {
        for seconds in [601, u64::MAX] {
            assert_eq!(limits(seconds, false, SILENT_LAUNCHER), [seconds; 5]);
        }
    }

    #[test]
    fn a_server_that_has_nothing_to_download_gets_no_more() {
        assert_eq!(limits(60, true, SILENT_LAUNCHER), [60; 5]);
        assert_eq!(limits(60, false, TimedOut { has_answered: true, ..SILENT_LAUNCHER }), [60; 5]);
        assert_eq!(limits(60, false, TimedOut { may_download: false, ..SILENT_LAUNCHER }), [60; 5]);
    }
}
