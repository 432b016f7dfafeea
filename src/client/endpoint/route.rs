use std::sync::Arc;

use super::Endpoint;
use crate::{
    client::{error::Error, session::Connection},
    policy::{Failure, admission::Waiter},
    states::State,
};

/// Where a call finds its session: in a `Connected`, or in whatever state a `Tether` is in.
pub(crate) trait Route: Sync {
    /// Whether a failed call may be sent again, in this session or the next.
    const RETRIES: bool;

    fn endpoint(&self) -> &Endpoint;

    /// An open session, or why there will be none. `None` means: look again after the next change.
    fn look(&self, waiter: &mut Waiter) -> Option<Result<Arc<Connection>, Error>>;

    /// What a call that is waiting is waiting for.
    fn obstacle(&self) -> (State, Option<Failure>) {
        (State::Connected, None)
    }

    fn is_stopping(&self) -> bool {
        false
    }
}
