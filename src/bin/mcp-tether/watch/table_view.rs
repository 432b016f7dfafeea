//! The live table.

use std::time::Instant;

use clap::builder::styling::Style;
use mcp_tether::{Fleet, Member, State};

use super::View;
use crate::reloader::{ReloadResult, summary};
use crate::{
    output::{BOLD, DIM, FAILURE, PLAIN, SUCCESS, WARNING, format_duration, pluralize},
    table::TextTable,
};

/// The alternate screen keeps the person's scrollback as it was.
const OPEN: &str = "\x1b[?1049h\x1b[?25l";
const CLOSE: &str = "\x1b[?25h\x1b[?1049l";
const HOME: &str = "\x1b[H";
const END_LINE: &str = "\x1b[K\n";
const CLEAR_BELOW: &str = "\x1b[J";
/// Lines under the table for the outcome of a reload.
const MAX_NOTES: usize = 4;

pub struct TableView {
    fleet: Fleet,
    notes: Vec<(Style, String)>,
    /// `None` until the screen is open.
    drawn: Option<String>,
}

impl TableView {
    pub fn new(fleet: Fleet) -> Self {
        Self { fleet, notes: Vec::new(), drawn: None }
    }

    fn frame(&self, height: usize, width: usize) -> String {
        let mut members = self.fleet.members();
        let mut footer = TextTable::default();
        let tools = members.iter().map(|member| member.tools().len()).sum();
        let totals =
            format!("{}, {}", pluralize(members.len(), "server"), pluralize(tools, "tool"));
        // The heading, a blank line, the totals, and the line that the cursor rests on.
        let room = height.saturating_sub(self.notes.len() + 4);
        let hidden = match members.len().saturating_sub(room) {
            0 => String::new(),
            count => {
                members.sort_by_key(|member| member.status().failure().is_none());
                format!(" ({count} not shown; failing ones come first)")
            }
        };
        footer.row([(DIM, format!("{totals}{hidden}. Ctrl-C quits."))]);
        self.notes.iter().for_each(|(style, note)| footer.row([(*style, note)]));

        let mut table =
            TextTable::with_header(&["SERVER", "STATE", "SINCE", "TOOLS", "RETRY", "LAST ERROR"]);
        members.iter().take(room).for_each(|member| table.row(self.row(member)));
        format!("{}\n{}", table.render(Some(width)), footer.render(Some(width)))
    }

    fn row(&self, member: &Member) -> Vec<(Style, String)> {
        let name = (BOLD, member.name().to_owned());
        if !member.is_enabled() {
            return vec![name, (DIM, "disabled".into()), (PLAIN, String::new())];
        }
        let (status, now) = (member.status(), Instant::now());
        let wait = status.next_try().map(|next| next.saturating_duration_since(now));
        let error = member.snapshot().last_error().unwrap_or_default().to_owned();
        let style = match status.state() {
            State::Connected => SUCCESS,
            State::Connecting | State::Degraded => WARNING,
            State::Parked | State::Stopped => FAILURE,
            _ => PLAIN,
        };
        vec![
            name,
            (style, format!("{:10}", status.state())),
            (PLAIN, format_duration(now.saturating_duration_since(status.since()))),
            (PLAIN, member.tools().len().to_string()),
            (PLAIN, wait.map(|wait| format!("in {}", format_duration(wait))).unwrap_or_default()),
            (if status.state() == State::Connected { DIM } else { PLAIN }, error),
        ]
    }
}

impl View for TableView {
    fn reloaded(&mut self, outcome: ReloadResult) -> String {
        self.notes = match outcome {
            Ok((changes, warnings)) => {
                let warnings = warnings.into_iter().map(|warning| (WARNING, warning));
                [(DIM, summary(&changes))].into_iter().chain(warnings).take(MAX_NOTES).collect()
            }
            Err(problem) => vec![(FAILURE, problem)],
        };
        String::new()
    }

    fn tick(&mut self) -> String {
        let (height, width) = console::Term::stdout().size();
        // Clearing the rest of a line that fills the width would erase its last character.
        let frame = self.frame(height.into(), usize::from(width).saturating_sub(1));
        let open = match self.drawn.replace(frame.clone()) {
            Some(drawn) if drawn == frame => return String::new(),
            Some(_) => "",
            None => OPEN,
        };
        format!("{open}{HOME}{}{CLEAR_BELOW}", frame.replace('\n', END_LINE))
    }

    fn close(&mut self) -> String {
        self.drawn.take().map(|_| CLOSE.into()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use console::{measure_text_width, strip_ansi_codes};
    use mcp_tether::{Config, Server};

    use super::*;

    #[tokio::test]
    async fn a_frame_fits_its_terminal_and_says_what_it_leaves_out() {
        let invalid = |n| (format!("語\u{1b}[2J{n:02}"), Server::http("not a URL"));
        let fleet = Fleet::start((0..30).map(invalid).collect::<Config>());
        let mut view = TableView::new(fleet);
        view.reloaded(Err("not reloaded".into()));

        let frame = view.frame(12, 70);
        assert_eq!(frame.lines().count(), 11);
        assert_eq!(frame.lines().map(measure_text_width).max(), Some(70));
        let text = strip_ansi_codes(&frame);
        for said in [r"語\u{1b}[2J06  stopped", "23 not shown", "…", "not reloaded"] {
            assert!(text.contains(said), "{said}: {text}");
        }
    }
}
