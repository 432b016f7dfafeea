//! `login` and `logout`.

use std::{
    error::Error,
    io::{BufRead as _, IsTerminal as _, Read as _},
};

use anstream::eprintln;
use mcp_tether::{
    Server,
    auth::{Answer, Flow, Prompt},
};

/// Far more than any redirect's address.
const MAX_PASTED_BYTES: u64 = 64 * 1024;

#[derive(Debug, clap::Args)]
pub struct LoginOptions {
    /// Print the login page's address instead of opening it
    #[arg(long)]
    no_browser: bool,
    /// Log in by `browser`, `paste`, `device_code` or `client_credentials`, whatever the entry says
    #[arg(long, value_name = "FLOW")]
    flow: Option<Flow>,
}

pub async fn login(server: Server, options: LoginOptions) -> Result<(), Box<dyn Error>> {
    let login = match options.flow {
        Some(flow) => server.begin_login_by(flow).await?,
        None => server.begin_login().await?,
    };
    let Some(prompt) = login.prompt().cloned() else { return Ok(login.finish().await?) };
    show(&prompt);
    let answer = async {
        let wants_browser = prompt.flow() == Flow::Browser && !options.no_browser;
        if wants_browser && prompt.open_browser().await.is_err() {
            eprintln!("No browser could be started; open the address yourself.");
        }
        if !takes_a_paste(&prompt) {
            return Ok(Answer::Shown);
        }
        match pasted_line().await {
            Some(address) => Ok(Answer::Pasted(address)),
            None => Ok(Answer::Shown),
        }
    };
    Ok(login.finish_with(answer).await?)
}

/// Whether there was a login to forget.
pub async fn logout(server: Server) -> Result<bool, Box<dyn Error>> {
    Ok(server.logout().await?)
}

fn show(prompt: &Prompt) {
    eprintln!("Log in at this address:\n\n  {}\n", prompt.url());
    if let Some(code) = prompt.user_code() {
        eprintln!("Your code is {code}");
    } else if prompt.flow() == Flow::Paste {
        eprintln!(
            "The browser will end at a page that may not load. Paste that page's address here:"
        );
    } else if std::io::stdin().is_terminal() {
        eprintln!("If the browser is on another machine, paste here the address at which it ends.");
    }
}

fn takes_a_paste(prompt: &Prompt) -> bool {
    matches!(prompt.flow(), Flow::Browser | Flow::Paste)
}

/// The first line of stdin that is not blank. A thread of its own reads it, since the runtime would
/// wait for a blocking task when the browser comes back first.
async fn pasted_line() -> Option<String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let mut lines =
            std::io::stdin().lock().take(MAX_PASTED_BYTES).lines().map_while(Result::ok);
        sender.send(lines.find(|line| !line.trim().is_empty()))
    });
    receiver.await.ok().flatten()
}
