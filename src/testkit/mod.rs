//! A scriptable server for tests.
