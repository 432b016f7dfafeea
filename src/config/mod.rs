//! The readers for config files.
