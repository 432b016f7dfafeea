//! What the lifecycle promises, as a judge of the steps that the shipped states take.
//!
//! The properties, the exhaustive search and the `lifecycle` fuzz target share it.

use std::time::Duration;

use mcp_tether::{
    Policy, State,
    policy::{Class, Phase, classify},
};

use crate::{
    machine::{Event, Fault, Machine, Step, View},
    manual,
};

/// Jitter is computed in floating point, which is this exact at ten years.
const ROUNDING: Duration = Duration::from_micros(1);

/// The launches that may follow each other with no wait.
pub const BURST: u32 = 10;

/// The numbers of a policy, within their documented ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
    pub max_initial_retries: u32,
    pub max_reconnects: u32,
    pub parked_probe_interval: Duration,
    pub wake_cooldown: Duration,
}

impl Limits {
    pub fn policy(&self) -> Policy {
        Policy::new()
            .initial_backoff(self.initial_backoff)
            .max_backoff(self.max_backoff)
            .max_initial_retries(self.max_initial_retries)
            .max_reconnects(self.max_reconnects)
            .parked_probe_interval(self.parked_probe_interval)
            .wake_cooldown(self.wake_cooldown)
    }

    /// The most attempts between two parks, if nothing is proven and the host asks for none.
    pub fn attempt_bound(&self) -> u64 {
        1 + u64::from(self.max_initial_retries) + u64::from(self.max_reconnects)
    }

    fn first_wait(&self) -> Duration {
        self.initial_backoff.min(self.max_backoff)
    }
}

/// The facts of a history on which the promises depend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Contract {
    pub limits: Limits,
    /// Attempts since the last park, proof or request of the host.
    pub unaided_attempts: u64,
    /// Auth failures that were retried since the last proof.
    pub graces_used: u32,
    has_connected: bool,
    next_backoff: Duration,
    request_kept: bool,
    request_spacing_left: Duration,
    /// The attempt in hand is one that the host asked for.
    is_requested: bool,
    is_paid_for: bool,
    /// How long it takes until the whole burst of launches is allowed again.
    pub launch_debt: Duration,
}

macro_rules! ensure {
    ($holds:expr, $($promise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($promise)+));
        }
    };
}

/// Drives new states through `events`, and gives the first promise that they break.
pub fn check(limits: Limits, lazy: bool, events: &[Event]) -> Result<(), String> {
    let mut machine = Machine::start(limits.policy(), lazy);
    let mut contract = Contract::new(limits, lazy);
    for event in events {
        let step;
        (machine, step) = machine.apply(*event);
        contract.judge(&step).map_err(|promise| format!("{promise}: {step:#?}"))?;
        ensure!(tools_follow_the_table(&step), "tools are as the table says: {step:#?}");
        ensure!(contract.unaided_attempts <= limits.attempt_bound(), "attempts are bounded");
        ensure!(contract.graces_used <= 1, "one proof pays for one auth failure");
    }
    Ok(())
}

pub fn tools_follow_the_table(step: &Step) -> bool {
    let expected = manual::publishes_tools(step.after.state);
    step.after.publishes_tools == expected.unwrap_or(step.before.publishes_tools)
}

/// Whether `wait` is `nominal` with at most 20% of jitter, and no less than `floor`.
pub fn is_jittered(wait: Duration, nominal: Duration, floor: Duration) -> bool {
    let shortest = (nominal * 4 / 5).saturating_sub(ROUNDING).max(floor);
    let longest = if nominal.is_zero() { nominal } else { nominal * 6 / 5 + ROUNDING };
    (shortest..=longest.max(floor)).contains(&wait)
}

impl Contract {
    pub fn new(limits: Limits, lazy: bool) -> Self {
        Self {
            limits,
            unaided_attempts: u64::from(!lazy),
            graces_used: 0,
            has_connected: false,
            next_backoff: limits.first_wait(),
            request_kept: false,
            request_spacing_left: Duration::ZERO,
            is_requested: false,
            is_paid_for: false,
            launch_debt: Duration::ZERO,
        }
    }

    /// The row of the table that `step` took, if any, or the promise that it broke.
    pub fn judge(&mut self, step: &Step) -> Result<Option<u8>, String> {
        self.pass_time(step)?;
        self.count(step);
        let Some(row) = self.row_for(&step.before, step.event) else {
            self.judge_standstill(step)?;
            return Ok(None);
        };
        judge_by_the_table(row, step)?;
        ensure!(step.after.proven == (row == 5), "only an answer proves a session");
        self.judge_budget(row, step)?;
        match (step.after.state, step.event) {
            (State::Connecting, _) => self.judge_start(step)?,
            (_, Event::Fail(fault)) => self.judge_wait(row, fault, step)?,
            _ => self.request_kept = false,
        }
        if matches!(row, 5 | 14) || (row == 1 && !self.has_connected) {
            self.next_backoff = self.limits.first_wait();
        }
        self.has_connected |= row == 1;
        Ok(Some(row))
    }

    /// Pays for a launch at the time that it is due, and lets the step's time pass.
    fn pass_time(&mut self, Step { before, elapsed, .. }: &Step) -> Result<(), String> {
        let until_start = before.due_in.min(*elapsed);
        self.age(until_start);
        let is_launched = before.state == State::Connecting && !self.is_paid_for;
        if is_launched && until_start == before.due_in {
            self.is_paid_for = true;
            self.launch_debt += self.limits.first_wait();
            ensure!(self.launch_debt <= self.limits.first_wait() * BURST, "launches are limited");
            if self.is_requested {
                self.request_spacing_left = self.limits.first_wait();
            }
        }
        self.age(*elapsed - until_start);
        Ok(())
    }

    fn age(&mut self, time: Duration) {
        self.request_spacing_left = self.request_spacing_left.saturating_sub(time);
        self.launch_debt = self.launch_debt.saturating_sub(time);
    }

    /// The wait until the rate limit allows one more launch.
    fn rate_limit_left(&self) -> Duration {
        self.launch_debt.saturating_sub(self.limits.first_wait() * (BURST - 1))
    }

    /// The "Trigger" column: the row whose conditions hold before the step.
    fn row_for(&self, before: &View, event: Event) -> Option<u8> {
        let has_budget = before.retries_left > 0;
        Some(match (before.state, event) {
            (State::Stopped, _) => return None,
            (_, Event::Shutdown) => 16,
            (State::Connecting, Event::Succeed) => 1,
            (State::Connecting, Event::Fail(fault)) => match self.class(before, fault) {
                Class::Transient if has_budget => 2,
                Class::Transient => 3,
                _ => 4,
            },
            (State::Connected, Event::Answer) => 5,
            (State::Connected, Event::Fail(fault)) => match self.class(before, fault) {
                Class::Transient if before.proven => 6,
                Class::Transient if has_budget => 7,
                Class::Transient => 8,
                Class::Auth if before.proven => 9,
                _ => 10,
            },
            (State::Connected, Event::Reconnect) => 11,
            (State::Connected, Event::Recycle) => 12,
            (State::Degraded, Event::Timer | Event::Early | Event::Reconnect) => 13,
            (State::Parked, Event::Timer | Event::Early | Event::Reconnect) => 14,
            (State::Parked, Event::Call) if before.cooldown_left.is_zero() => 14,
            (State::Recycled, Event::Call | Event::Reconnect) => 15,
            _ => return None,
        })
    }

    fn class(&self, before: &View, fault: Fault) -> Class {
        let phase = match before.state {
            State::Connected => Phase::Session,
            _ if self.has_connected => Phase::Reconnect,
            _ => Phase::FirstContact,
        };
        classify(&fault.failure(), phase)
    }

    /// Counts what happened, whether or not the table allows it.
    fn count(&mut self, Step { before, event, after, method, .. }: &Step) {
        let is_asked_for = !matches!(event, Event::Timer | Event::Early) || self.request_kept;
        match (after.state, event) {
            _ if method.is_none() => {}
            (State::Connecting, _) if is_asked_for => self.unaided_attempts = 1,
            (State::Connecting, _) => self.unaided_attempts += 1,
            (State::Parked, _) => self.unaided_attempts = 0,
            (State::Connected, Event::Answer) => (self.unaided_attempts, self.graces_used) = (0, 0),
            (State::Degraded, Event::Fail(fault)) if self.class(before, *fault) == Class::Auth => {
                self.graces_used += 1;
            }
            _ => {}
        }
    }

    fn judge_standstill(&mut self, step: &Step) -> Result<(), String> {
        let mut older = View {
            due_in: step.before.due_in.saturating_sub(step.elapsed),
            cooldown_left: step.before.cooldown_left.saturating_sub(step.elapsed),
            ..step.before
        };
        if older.state == State::Connecting && step.event == Event::Reconnect {
            if older.due_in.is_zero() {
                self.request_kept = true;
            } else {
                (self.is_requested, self.unaided_attempts) = (true, 1);
                older.due_in = self.request_spacing_left.max(self.rate_limit_left());
                older.attended = true;
            }
        }
        ensure!(step.method.is_none() && step.after == older, "no row allows a change");
        Ok(())
    }

    fn judge_budget(&self, row: u8, step: &Step) -> Result<(), String> {
        let expected = match row {
            1 if !self.has_connected => self.limits.max_reconnects,
            5 => self.limits.max_reconnects,
            2 | 7 => step.before.retries_left - 1,
            14 if !self.has_connected => self.limits.max_initial_retries,
            14 | 16 => 0,
            _ => step.before.retries_left,
        };
        ensure!(step.after.retries_left == expected, "row {row} leaves {expected} retries");
        Ok(())
    }

    fn judge_start(&mut self, step: &Step) -> Result<(), String> {
        let was_kept = std::mem::take(&mut self.request_kept);
        let is_requested = was_kept || step.event == Event::Reconnect;
        let delay = match step.event {
            _ if is_requested => self.request_spacing_left,
            Event::Early => step.before.due_in,
            _ => Duration::ZERO,
        };
        let delay = delay.max(self.rate_limit_left());
        ensure!(step.after.due_in == delay, "the attempt starts in {delay:?}");
        let is_attended = is_requested || step.event == Event::Call;
        ensure!(step.after.attended == is_attended, "only the host's attempts are attended");
        let was_parked = step.before.state == State::Parked;
        ensure!(step.after.wakes_parked_server == was_parked, "an attempt knows that it wakes");
        (self.is_requested, self.is_paid_for) = (is_requested, false);
        Ok(())
    }

    fn judge_wait(&mut self, row: u8, fault: Fault, step: &Step) -> Result<(), String> {
        let Limits { parked_probe_interval, wake_cooldown, .. } = self.limits;
        let nominal = match row {
            6 => Duration::ZERO,
            7 if step.before.retries_left == self.limits.max_reconnects => Duration::ZERO,
            2 | 7 => self.back_off(),
            9 => self.limits.first_wait(),
            _ => parked_probe_interval,
        };
        let floor = fault.retry_after.unwrap_or_default().min(parked_probe_interval);
        let floor = floor.max(self.rate_limit_left());
        let View { state, due_in, cooldown_left, failure, .. } = step.after;
        if self.request_kept {
            ensure!(due_in.is_zero(), "a kept request retries at once");
        } else {
            ensure!(is_jittered(due_in, nominal, floor), "row {row} waits about {nominal:?}");
        }
        ensure!(state != State::Parked || cooldown_left == wake_cooldown, "the cooldown starts");
        ensure!(failure == Some(fault.kind), "the state keeps its reason");
        Ok(())
    }

    fn back_off(&mut self) -> Duration {
        let doubled = (self.next_backoff * 2).min(self.limits.max_backoff);
        std::mem::replace(&mut self.next_backoff, doubled)
    }
}

fn judge_by_the_table(number: u8, step: &Step) -> Result<(), String> {
    let row = manual::ROWS.iter().find(|row| row.number == number);
    let row = row.ok_or_else(|| format!("the table has no row {number}"))?;
    let is_listed = manual::names(row.from, step.before.state)
        && manual::names(row.to, step.after.state)
        && step.method.is_some_and(|method| row.methods.contains(&method));
    ensure!(is_listed, "the step is {row:?}");
    Ok(())
}
