//! What the simulated host and server share: the dice, and the record of what happened.

use std::{
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_tether::{Delivery, State};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tokio::time::{Instant, sleep};

use crate::{
    plan::{self, CallKind, Plan},
    server::Fault,
    tasks::{Fate, Tasks},
};

/// Sessions and calls are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    Dialled,
    Opened {
        session: usize,
    },
    Fault {
        session: usize,
        fault: Fault,
    },
    /// The server reported the loss to the inbox.
    Lost {
        session: usize,
    },
    Closed {
        session: usize,
    },

    Called {
        call: usize,
        kind: CallKind,
    },
    /// The server began to act on the call, for the first time or not.
    Ran {
        call: usize,
        session: usize,
    },
    AskedForInput {
        call: usize,
    },
    Progressed {
        call: usize,
    },
    Replied {
        call: usize,
        error: bool,
    },
    /// A success holds the number of the call that its reply was meant for.
    Ended {
        call: usize,
        outcome: Result<usize, Delivery>,
    },
    Dropped {
        call: usize,
    },

    TimedOut {
        call: usize,
    },
    /// The handle of the call's task has been sent.
    BecameTask {
        call: usize,
        fate: Fate,
    },
    Polled {
        call: usize,
    },
    Status(u16),
    /// The host stands still from now on, for this long.
    Paused(Duration),

    Entered(State),
    BackoffCutShort,
    ReconnectAsked,
    ShutdownAsked,
    ShutdownDone,
    Calmed,
}

/// A planned panic. It does not reach the panic hook, which fails the run.
pub fn bug() -> ! {
    std::panic::resume_unwind(Box::new("a simulated bug"))
}

#[derive(Clone, Default)]
pub struct Trace(pub Vec<(Duration, Fact)>);

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(at, fact)| writeln!(f, "{:>9.3} {fact:?}", at.as_secs_f64()))
    }
}

/// More than any honest run records: beyond it, something is looping without letting time pass.
const MOST_FACTS: usize = 20_000;

pub struct World {
    pub plan: Plan,
    pub tasks: Tasks,
    rng: Mutex<SmallRng>,
    trace: Mutex<Trace>,
    start: Instant,
    calm: AtomicBool,
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        Self::planned(seed, Plan::draw)
    }

    pub fn planned(seed: u64, draw: impl FnOnce(&mut SmallRng) -> Plan) -> Arc<Self> {
        let mut rng = SmallRng::seed_from_u64(seed);
        Arc::new(Self {
            plan: draw(&mut rng),
            tasks: Tasks::default(),
            rng: Mutex::new(rng),
            trace: Mutex::default(),
            start: Instant::now(),
            calm: AtomicBool::new(false),
        })
    }

    pub fn has_frozen(&self, session: usize) -> bool {
        session == 0 && self.plan.freezes_at.is_some_and(|at| self.start.elapsed() >= at)
    }

    pub fn note(&self, fact: Fact) {
        let mut trace = self.trace.lock().unwrap();
        trace.0.push((self.start.elapsed(), fact));
        let count = trace.0.len();
        drop(trace);
        assert!(count != MOST_FACTS, "the run is spinning");
    }

    pub fn trace(&self) -> Trace {
        self.trace.lock().unwrap().clone()
    }

    /// From now on there are no faults.
    pub fn calm(&self) {
        self.calm.store(true, Relaxed);
        self.note(Fact::Calmed);
    }

    /// One of the choices with this chance, and otherwise none.
    pub fn mishap<T: Copy>(&self, rate: f64, choices: &[T]) -> Option<T> {
        let rng = &mut *self.rng.lock().unwrap();
        let strikes = !self.calm.load(Relaxed) && rng.random_bool(rate);
        strikes.then(|| plan::pick(rng, choices))
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        plan::pick(&mut self.rng.lock().unwrap(), choices)
    }

    pub fn toss(&self) -> bool {
        self.rng.lock().unwrap().random()
    }

    pub fn span(&self) -> Duration {
        plan::span(&mut self.rng.lock().unwrap())
    }

    /// Waits for a span, and then lets up to two rounds of other tasks go first, to break ties
    /// in every way.
    pub async fn pause(&self, span: Duration) {
        if !span.is_zero() {
            sleep(span).await;
        }
        let turns = self.rng.lock().unwrap().random_range(0..3);
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
    }

    pub async fn dawdle(&self) {
        self.pause(self.span()).await;
    }
}
