//! `login` and `logout`.

use std::io::IsTerminal as _;

use anstream::eprintln;
use mcp_tether::auth::{Answer, Flow, Prompt};
use mcp_tether::{Failure, Server, config::Entry};
use serde_json::json;

use crate::arguments::{LoginOptions, Remote, Target};
use crate::{
    dialog::typed_lines,
    exit::Exit,
    output::{Printer, SUCCESS, escape},
    target::join_names,
};

pub async fn login(remote: Remote, options: LoginOptions, printer: Printer) -> Result<(), Exit> {
    let (name, server) = find_server(remote)?;
    run_flow(server, options).await.map_err(Exit::failed)?;
    let text = || format!("{SUCCESS}Logged in{SUCCESS:#} to {}.\n", escape(&name));
    printer.print(&json!({ "server": name, "logged_in": true }), text).await
}

pub async fn logout(remote: Remote, printer: Printer) -> Result<(), Exit> {
    let (name, server) = find_server(remote)?;
    let was_logged_in = server.logout().await.map_err(Exit::failed)?;
    let report = json!({ "server": name, "logged_in": false, "was_logged_in": was_logged_in });
    let outcome = if was_logged_in { "Logged out of" } else { "There was no login to" };
    printer.print(&report, || format!("{outcome} {}.\n", escape(&name))).await
}

fn find_server(Remote { server, source }: Remote) -> Result<(String, Server), Exit> {
    let config = Target { server, source, command: Vec::new() }.load()?;
    match config.entries() {
        [] => Err(Exit::usage("the config lists no servers")),
        [entry] => Ok((entry.name().into(), entry.server().map_err(Exit::usage)?.clone())),
        several => {
            let names = join_names(several.iter().map(Entry::name));
            Err(Exit::usage(format!("a login belongs to one server; name one of {names}")))
        }
    }
}

async fn run_flow(server: Server, options: LoginOptions) -> Result<(), Failure> {
    let login = match options.flow {
        Some(flow) => server.begin_login_by(flow).await?,
        None => server.begin_login().await?,
    };
    let Some(prompt) = login.prompt().cloned() else { return login.finish().await };
    show(&prompt);
    let answer = async {
        let wants_browser = prompt.flow() == Flow::Browser && !options.no_browser;
        if wants_browser && prompt.open_browser().await.is_err() {
            eprintln!("No browser could be started; open the address yourself.");
        }
        let can_paste = matches!(prompt.flow(), Flow::Browser | Flow::Paste);
        let pasted = if can_paste { pasted_line().await } else { None };
        Ok(pasted.map_or(Answer::Shown, Answer::Pasted))
    };
    login.finish_with(answer).await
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

/// The first line of stdin that is not blank.
async fn pasted_line() -> Option<String> {
    let mut lines = typed_lines();
    loop {
        let line = lines.recv().await?;
        if !line.trim().is_empty() {
            return Some(line);
        }
    }
}
