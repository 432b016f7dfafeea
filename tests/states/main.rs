//! The states and the policy, on virtual time. These tests need no feature.

mod classes;
mod contract;
mod kinds;
mod machine;
mod manual;
mod properties;
mod reports;
mod rows;
mod search;
mod server_text;
mod timers;
