//! The command lines of `wrap` and `unwrap`, and their help.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use mcp_tether::config::Dialect;

use crate::arguments::{dialects, duration};

/// Put `serve` in front of the local servers in a host's config
#[derive(Debug, Args)]
#[command(after_help = "\
Only an entry's command and arguments change. Without --all or --config, it lists the files it finds.

Examples:
  mcp-tether wrap --all --dry-run               show what would change
  mcp-tether wrap --all                         the user's own file of each known host
  mcp-tether wrap --all --lazy --idle 10m       run each server only while it is in use
  mcp-tether wrap --config .mcp.json files      one server of a project's file")]
pub struct Wrap {
    #[command(flatten)]
    pub files: Files,
    /// Have `serve` start a server at the first request that needs it
    #[arg(long)]
    pub lazy: bool,
    /// Have `serve` stop a server that nobody has used for this long, in seconds or as in `5m`
    #[arg(long, value_name = "DURATION", value_parser = checked_duration)]
    pub idle: Option<String>,
}

/// Take `serve` out of a host's config again
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  mcp-tether unwrap --all
  mcp-tether unwrap --config .mcp.json files")]
pub struct Unwrap {
    #[command(flatten)]
    pub files: Files,
}

#[derive(Debug, Args)]
pub struct Files {
    /// With --config, change only these servers
    #[arg(value_name = "NAME", requires = "config", conflicts_with = "all")]
    pub names: Vec<String>,
    /// The file to change, as any common MCP host writes it
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub config: Option<PathBuf>,
    /// The host that the file is for, if its name and keys do not show it
    #[arg(long, value_name = "HOST", requires = "config", conflicts_with = "all", value_parser = dialects())]
    pub dialect: Option<Dialect>,
    /// Change the user's own file of each known host, and no project's
    #[arg(long, conflicts_with = "config")]
    pub all: bool,
    /// Show how each command would change, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// Keeps the text as it was typed. One that `serve` refuses would stop every server from starting.
fn checked_duration(text: &str) -> Result<String, &'static str> {
    duration(text).map(|_| text.to_owned())
}
