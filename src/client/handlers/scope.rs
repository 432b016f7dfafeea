use std::{any::Any, sync::Arc};

use tokio::sync::SetOnce;

use crate::{protocol::Notice, util::clock::Clock};

pub(crate) type CallContext = Arc<dyn Any + Send + Sync>;
pub(crate) type OnNotice = Arc<dyn Fn(Notice) + Send + Sync>;

/// What ties a server's question to the call that caused it.
pub(crate) struct CallScope {
    pub context: Option<CallContext>,
    pub on_notice: Option<OnNotice>,
    /// A dialog pauses this clock, and so this call's timeout alone.
    pub clock: Clock,
    pub(super) abandoned: SetOnce<()>,
}

/// Dropping it cancels the call's questions, unless the call was [finished](Self::finish).
pub(crate) struct ScopeGuard(Option<Arc<CallScope>>);

impl ScopeGuard {
    /// A host without handlers needs no scope, and pays for none.
    pub fn new(
        has_handlers: bool,
        context: Option<&CallContext>,
        on_notice: Option<&OnNotice>,
    ) -> Self {
        let scope = || CallScope {
            context: context.cloned(),
            on_notice: on_notice.cloned(),
            clock: Clock::new(),
            abandoned: SetOnce::new(),
        };
        Self((has_handlers || on_notice.is_some()).then(scope).map(Arc::new))
    }

    pub fn scope(&self) -> Option<&Arc<CallScope>> {
        self.0.as_ref()
    }

    /// The server has answered the call, so a question that is still open has a life of its own.
    pub fn finish(&mut self) {
        self.0 = None;
    }
}

impl Drop for ScopeGuard {
    fn drop(&mut self) {
        self.0.take().inspect(|scope| _ = scope.abandoned.set(()));
    }
}
