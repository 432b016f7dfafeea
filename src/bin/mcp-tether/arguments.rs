//! The command line, and its help.

use std::{path::PathBuf, time::Duration};

use clap::{
    ArgAction, Args, Parser, Subcommand, ValueHint,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};
use mcp_tether::{auth::Flow, config::Dialect};

/// Try MCP servers, and keep them connected.
#[derive(Debug, Parser)]
#[command(
    name = "mcp-tether",
    version,
    max_term_width = 100,
    after_help = "\
A target is a config file (with a server's name, for one alone), a URL, or a command after `--`.

Examples:
  mcp-tether check --config mcp.json
  mcp-tether tools https://example.com/mcp
  mcp-tether call echo message=hi -- npx -y @modelcontextprotocol/server-everything
  mcp-tether serve --config mcp.json
  mcp-tether watch --config ~/.cursor/mcp.json

Exit status: 0 on success, 1 if a server or a call failed, 2 for wrong usage or an unreadable config."
)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
    /// Print JSON, for a program to read
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// Log to stderr what the library does; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 101)]
    pub verbose: u8,
    /// Show on stderr each message to and from a server, with known secrets hidden
    #[arg(long, global = true, display_order = 102)]
    pub trace: bool,
}

#[derive(Debug, Subcommand)]
pub enum Action {
    /// Connect to each server once, and say how it went
    #[command(after_help = "\
Examples:
  mcp-tether check --config mcp.json          every server in the file
  mcp-tether check --config mcp.json files    one of them
  mcp-tether check https://example.com/mcp
  mcp-tether check -- python server.py")]
    Check(Target),
    /// List the catalog of tools, or show one tool's parameters
    #[command(after_help = "\
Examples:
  mcp-tether tools --config mcp.json
  mcp-tether tools --config mcp.json files --json    with each tool's schema
  mcp-tether tools --tool get_time -- python server.py")]
    Tools(Tools),
    /// List the resources and their templates, or read one
    #[command(after_help = "\
Examples:
  mcp-tether resources --config mcp.json
  mcp-tether resources --config mcp.json notes --uri note://today")]
    Resources(Resources),
    /// List the prompts, or fill one in
    #[command(after_help = "\
Examples:
  mcp-tether prompts --config mcp.json
  mcp-tether prompts --prompt review --arg language=rust -- python server.py")]
    Prompts(Prompts),
    /// Call one tool
    #[command(
        override_usage = "\
mcp-tether call [OPTIONS] --config <FILE> [SERVER] <TOOL> [ARGUMENTS]...
       mcp-tether call [OPTIONS] <URL> <TOOL> [ARGUMENTS]...
       mcp-tether call [OPTIONS] <TOOL> [ARGUMENTS]... -- <COMMAND>...",
        after_help = "\
Examples:
  mcp-tether call --config mcp.json files read_file path=a.txt head=10
  mcp-tether call --config mcp.json mcp__files__read_file - < arguments.json
  mcp-tether call https://example.com/mcp search '{\"query\": \"tether\"}'
  mcp-tether call get_time -- python server.py"
    )]
    Call(Call),
    /// Show each server's state live, and reload the config when it changes
    #[command(after_help = "\
Examples:
  mcp-tether watch --config mcp.json
  mcp-tether watch --config mcp.json >> health.log    a line for each change")]
    Watch(Target),
    /// Log in to a remote server with OAuth, and keep the token
    #[command(after_help = "\
Examples:
  mcp-tether login https://example.com/mcp
  mcp-tether login --config mcp.json tracker
  mcp-tether login https://example.com/mcp --flow device_code    on a machine without a browser")]
    Login {
        #[command(flatten)]
        remote: Remote,
        #[command(flatten)]
        options: LoginOptions,
    },
    /// Forget the token of a remote server
    #[command(after_help = "\
Examples:
  mcp-tether logout https://example.com/mcp
  mcp-tether logout --config mcp.json tracker")]
    Logout(Remote),
    /// Serve the target as one MCP server that does not crash, hang or expire
    #[command(after_help = "\
Examples:
  mcp-tether serve -- npx -y @playwright/mcp    in a host's config, in place of the server's command
  mcp-tether serve https://example.com/mcp
  mcp-tether serve --config servers.json        every server, with tools named SERVER__TOOL
  mcp-tether serve --config servers.json --listen 127.0.0.1:8808    for many hosts at once")]
    Serve(Serve),
    /// Put `serve` in front of the local servers in a host's config
    #[command(after_help = "\
Only an entry's command and arguments change. Without --all or --config, it lists the files it finds.

Examples:
  mcp-tether wrap --all --dry-run               show what would change
  mcp-tether wrap --all                         the user's own file of each known host
  mcp-tether wrap --all --lazy --idle 10m       run each server only while it is in use
  mcp-tether wrap --config .mcp.json files      one server of a project's file")]
    Wrap(Wrap),
    /// Take `serve` out of a host's config again
    #[command(after_help = "\
Examples:
  mcp-tether unwrap --all
  mcp-tether unwrap --config .mcp.json files")]
    Unwrap(Files),
    /// Show the servers of every running `serve`, whichever host started it
    #[command(after_help = "\
Examples:
  mcp-tether status
  mcp-tether status --json")]
    Status,
    /// Show the recent stderr and transitions of a server behind `serve`
    #[command(after_help = "\
Examples:
  mcp-tether logs files
  mcp-tether logs files --follow")]
    Logs {
        /// The server's name, as `status` shows it
        name: String,
        /// Go on showing new lines
        #[arg(short, long)]
        follow: bool,
    },
    /// Restart a server behind `serve`, while its host keeps its session
    #[command(after_help = "\
Examples:
  mcp-tether restart files          once its calls in flight have ended
  mcp-tether restart files --now")]
    Restart {
        /// The server's name, as `status` shows it
        name: String,
        /// Do not wait for the calls in flight, which then fail
        #[arg(long)]
        now: bool,
    },
    /// Give a program the whole fleet, as JSON lines on stdin and stdout
    #[command(after_help = r#"Write one object a line:
  {"op": "call", "id": 1, "server": "files", "tool": "read_file", "arguments": {"path": "a.txt"}}
  {"op": "reconnect", "server": "files"}

Read one object a line, whose "event" is "state", "tools", "reply" or "error".
The end of stdin stops every server, and fails the calls that are still in flight.

Example:
  mcp-tether pipe --config mcp.json"#)]
    Pipe(Target),
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(mcp-tether completions bash)
  mcp-tether completions fish > ~/.config/fish/completions/mcp-tether.fish")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    /// Become a command, with a lower limit on open files. `serve` starts servers this way.
    #[cfg(unix)]
    #[command(hide = true)]
    Exec(crate::serve::open_files::Exec),
}

#[derive(Debug, Args)]
pub struct Target {
    /// A server's URL or, with --config, its name
    #[arg(value_name = "URL|SERVER")]
    pub server: Option<String>,
    #[command(flatten)]
    pub source: Source,
    /// A server's command and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Tools {
    #[command(flatten)]
    pub target: Target,
    /// Show this tool alone, with its parameters
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
}

#[derive(Debug, Args)]
pub struct Resources {
    #[command(flatten)]
    pub target: Target,
    /// Read this resource
    #[arg(long)]
    pub uri: Option<String>,
}

#[derive(Debug, Args)]
pub struct Prompts {
    #[command(flatten)]
    pub target: Target,
    /// Fill in this prompt
    #[arg(long, value_name = "NAME")]
    pub prompt: Option<String>,
    /// One of the prompt's arguments; may be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "prompt")]
    pub arg: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Serve {
    #[command(flatten)]
    pub target: Target,
    /// Serve many hosts on Streamable HTTP, and not one on stdio; port 0 takes any
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// The variable that holds the token which hosts must send [default: a token in a private file]
    #[arg(long, value_name = "NAME", requires = "listen")]
    pub token_env: Option<String>,
    /// Ask for no token; only on a loopback address
    #[arg(long, requires = "listen", conflicts_with = "token_env")]
    pub no_auth: bool,
    /// Give each host's session server processes of its own, which end with it
    #[arg(long)]
    pub isolate: bool,
    /// The server's name in `status`, `logs` and errors [default: from its package, command or URL]
    #[arg(long, conflicts_with = "config", value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// End a call after this long without progress, such as 90 or 5m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Answer from the last run, and start a server at the first request that needs it
    #[arg(long)]
    pub lazy: bool,
    /// Stop a server that nobody has used for this long; the next request starts it again
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub idle: Option<Duration>,
    /// Restart when a file under this path changes; may be repeated
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub watch: Vec<PathBuf>,
}

#[derive(Debug, Args)]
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

#[derive(Debug, Args)]
pub struct Remote {
    /// The server's URL or, with --config, its name
    #[arg(value_name = "URL|SERVER", required_unless_present = "config")]
    pub server: Option<String>,
    #[command(flatten)]
    pub source: Source,
}

#[derive(Debug, Args)]
pub struct LoginOptions {
    /// Print the login page's address instead of opening it
    #[arg(long)]
    pub no_browser: bool,
    /// Log in by `browser`, `paste`, `device_code`, `client_credentials` or `jwt_bearer`, whatever the entry says
    #[arg(long, value_name = "FLOW")]
    pub flow: Option<Flow>,
}

#[derive(Debug, Args)]
pub struct Source {
    /// A file that lists servers, as any common MCP host writes it
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub config: Option<PathBuf>,
    /// The host that the file is for, if its name and keys do not show it
    #[arg(long, value_name = "HOST", requires = "config", value_parser = dialects())]
    pub dialect: Option<Dialect>,
    /// A header for a URL; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", conflicts_with = "config")]
    pub header: Vec<String>,
    /// A variable for a command: NAME=VALUE, or NAME to pass on ours; may be repeated
    #[arg(short, long, value_name = "NAME[=VALUE]", conflicts_with = "config")]
    pub env: Vec<String>,
    /// End with a command the programs that it has detached, such as a browser
    #[arg(long, conflicts_with = "config")]
    pub end_detached: bool,
}

#[derive(Debug, Args)]
pub struct Call {
    /// The server if one is needed, the tool, and its arguments: key=value, or a JSON object (`-` reads stdin)
    #[arg(required = true, value_name = "TOOL")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub source: Source,
    /// Give up after this long without progress [default: the server's `timeout`]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// A server's command and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

fn dialects() -> impl TypedValueParser<Value = Dialect> {
    PossibleValuesParser::new(Dialect::ALL.iter().map(|dialect| dialect.as_str()))
        .try_map(|name| name.parse::<Dialect>())
}

/// As in a config: a number of seconds, or a length with a unit.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let length = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    length
        .filter(|it| !it.is_zero())
        .ok_or("give a number of seconds above zero, or a length such as 5m")
}

/// Keeps the text as it was typed. One that `serve` refuses would stop every server from starting.
fn checked_duration(text: &str) -> Result<String, &'static str> {
    duration(text).map(|_| text.to_owned())
}
