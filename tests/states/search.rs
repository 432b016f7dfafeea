//! Visits every situation that the shipped states can reach.
//!
//! A state cannot be cloned or hashed, so a node holds the events that led to it and replays
//! them. Two nodes are one if they look the same and the contract knows the same of both.

use std::{
    collections::BTreeSet,
    hash::{Hash, Hasher},
    sync::Mutex,
    time::Duration,
};

use mcp_tether::{FailureKind, Policy, State};
use stateright::{Checker, Model, Property};

use crate::{
    contract::{BURST, Contract, Limits, is_jittered, tools_follow_the_table},
    machine::{Event, Fault, Machine, View},
    manual,
};

const DEFAULT: Limits = Limits {
    initial_backoff: Duration::from_secs(1),
    max_backoff: Duration::from_secs(60),
    max_initial_retries: 3,
    max_reconnects: 5,
    parked_probe_interval: Duration::from_secs(300),
    wake_cooldown: Duration::from_secs(10),
};

/// One fault of each class, the two whose class depends on the phase, and a `Retry-After`.
const FAULTS: [Fault; 6] = [
    Fault::of(FailureKind::Exited),
    Fault::of(FailureKind::LoginNeeded),
    Fault::of(FailureKind::Malware),
    Fault::of(FailureKind::WebPage),
    Fault::of(FailureKind::Status(403)),
    Fault { retry_after: Some(Duration::MAX), ..Fault::of(FailureKind::Status(429)) },
];

#[derive(Clone, Debug)]
struct Node {
    lazy: bool,
    history: Vec<Event>,
    seen: Seen,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct Seen {
    view: View,
    contract: Contract,
    broken_promise: Option<String>,
    tools_follow_the_table: bool,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.seen == other.seen
    }
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.seen.hash(hasher);
    }
}

/// A transition that was taken: its row, the state that it left, and its method.
type Taken = (u8, &'static str, &'static str);

struct Lifecycle {
    limits: Limits,
    /// The search turns back where the rate limit is owed more launches than this.
    longest_burst: u32,
    taken: Mutex<BTreeSet<Taken>>,
}

impl Lifecycle {
    fn replay(&self, node: &Node) -> Machine {
        let start = Machine::start(self.limits.policy(), node.lazy);
        node.history.iter().fold(start, |machine, event| machine.apply(*event).0)
    }

    /// Stateright's `eventually` misses cycles, so liveness is a bound that holds in every node:
    /// if the server works from now on, one timer (or one call, if recycled) and one attempt do.
    fn recovers(&self, node: &Node) -> bool {
        let nudge = match node.seen.view.state {
            State::Stopped => return true,
            State::Recycled => Event::Call,
            _ => Event::Timer,
        };
        let (machine, wait) = self.replay(node).apply(nudge);
        let (_, attempt) = machine.apply(Event::Succeed);
        let longest = self.limits.parked_probe_interval;
        attempt.after.state == State::Connected
            && attempt.after.publishes_tools
            && is_jittered((wait.elapsed + attempt.elapsed).max(longest), longest, longest)
    }

    fn stops_at_once(&self, node: &Node) -> bool {
        let (_, step) = self.replay(node).apply(Event::Shutdown);
        step.after.state == State::Stopped && step.elapsed.is_zero()
    }
}

impl Model for Lifecycle {
    type State = Node;
    type Action = Event;

    fn init_states(&self) -> Vec<Node> {
        let start = |lazy| {
            let view = Machine::start(self.limits.policy(), lazy).view();
            let seen = Seen {
                view,
                contract: Contract::new(self.limits, lazy),
                broken_promise: None,
                tools_follow_the_table: view.publishes_tools == lazy,
            };
            Node { lazy, history: Vec::new(), seen }
        };
        vec![start(false), start(true)]
    }

    fn actions(&self, node: &Node, events: &mut Vec<Event>) {
        use Event::*;
        let Seen { view, contract, broken_promise, .. } = &node.seen;
        let is_runaway =
            contract.unaided_attempts > self.limits.attempt_bound() || contract.graces_used > 1;
        let is_too_deep = contract.launch_debt > self.limits.initial_backoff * self.longest_burst;
        if broken_promise.is_some() || is_runaway || is_too_deep {
            return;
        }
        events.extend([Succeed, Answer, Reconnect, Recycle, Call, Timer, Early, Shutdown]);
        events.extend(FAULTS.map(Fail));
        // Any other wait would change only the time that is left until the next try.
        match view.state {
            State::Parked => events.push(Wait(view.cooldown_left)),
            State::Connected => events.push(Wait(self.limits.initial_backoff)),
            _ => {}
        }
    }

    fn next_state(&self, node: &Node, event: Event) -> Option<Node> {
        let (_, step) = self.replay(node).apply(event);
        let mut contract = node.seen.contract;
        let verdict = contract.judge(&step);
        if let (Ok(Some(row)), Some(method)) = (&verdict, step.method) {
            self.taken.lock().unwrap().insert((*row, step.before.state.as_str(), method));
        }
        let seen = Seen {
            view: step.after,
            contract,
            broken_promise: verdict.err(),
            tools_follow_the_table: tools_follow_the_table(&step),
        };
        let history = [&node.history[..], &[event]].concat();
        (seen != node.seen).then_some(Node { lazy: node.lazy, history, seen })
    }

    fn properties(&self) -> Vec<Property<Self>> {
        type P = Property<Lifecycle>;
        vec![
            P::always("every step is a row of the table", |_, n| n.seen.broken_promise.is_none()),
            P::always("tools are as the table says", |_, n| n.seen.tools_follow_the_table),
            P::always("attempts between two parks are bounded", |model, node| {
                node.seen.contract.unaided_attempts <= model.limits.attempt_bound()
            }),
            P::sometimes("that bound is reached", |model, node| {
                node.seen.contract.unaided_attempts == model.limits.attempt_bound()
            }),
            P::always("one proof pays for one grace", |_, n| n.seen.contract.graces_used <= 1),
            P::sometimes("the grace is used", |_, n| n.seen.contract.graces_used == 1),
            P::always("a server that recovers is connected again", Self::recovers),
            P::always("shutdown takes one step", Self::stops_at_once),
        ]
    }
}

fn search(limits: Limits, longest_burst: u32) -> BTreeSet<Taken> {
    let checker =
        Lifecycle { limits, longest_burst, taken: Mutex::default() }.checker().spawn_bfs().join();
    if let Some(path) = checker.discovery("every step is a row of the table") {
        panic!("{:#?}", path.last_state());
    }
    checker.assert_properties();
    println!(
        "budgets {} and {}: {} situations, {} steps, depth {}",
        limits.max_initial_retries,
        limits.max_reconnects,
        checker.unique_state_count(),
        checker.state_count(),
        checker.max_depth(),
    );
    checker.model().taken.lock().unwrap().clone()
}

#[test]
fn the_default_policy_keeps_every_promise_and_takes_exactly_the_documented_transitions() {
    assert_eq!(DEFAULT.policy(), Policy::default());
    use State::*;
    let mut documented = BTreeSet::new();
    for row in manual::ROWS.iter() {
        let states = [Connecting, Connected, Degraded, Parked, Recycled].into_iter();
        for from in states.filter(|state| manual::names(row.from, *state)) {
            documented.extend(row.methods.iter().map(|name| (row.number, from.as_str(), *name)));
        }
    }
    assert_eq!(search(DEFAULT, BURST), documented);
}

#[test]
fn every_policy_with_budgets_up_to_two_keeps_every_promise() {
    // Each launch of a burst adds as many situations again.
    let longest_burst = if std::env::var_os("FULL_SEARCH").is_some() { BURST } else { 2 };
    for (max_initial_retries, max_reconnects) in (0..9).map(|n| (n / 3, n % 3)) {
        let limits = Limits { max_initial_retries, max_reconnects, ..DEFAULT };
        search(limits, longest_burst);
        search(
            Limits { max_backoff: limits.initial_backoff, wake_cooldown: Duration::ZERO, ..limits },
            longest_burst,
        );
    }
}

#[test]
fn the_diagram_has_the_arrows_of_the_table() {
    let mut drawn = BTreeSet::new();
    for line in manual::PAGE.lines().filter(|line| line.contains(" --> ") && !line.contains("[*]"))
    {
        let (arrow, rows) = line.trim().split_once(": ").unwrap();
        drawn.extend(rows.split(", ").map(|row| format!("{row}: {arrow}")));
    }
    let rows = manual::ROWS.iter().filter(|row| row.from != "Any");
    assert_eq!(
        drawn,
        rows.map(|row| format!("{}: {} --> {}", row.number, row.from, row.to)).collect()
    );
}
