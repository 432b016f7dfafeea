//! Text in aligned columns.

use std::fmt::Write;

use clap::builder::styling::Style;
use console::{measure_text_width, truncate_str};

use crate::output::{DIM, escape};

const GAP: usize = 2;

/// A row's last cell takes no part in the alignment, so a short row can end in a long sentence.
#[derive(Default)]
pub struct TextTable {
    rows: Vec<Vec<(Style, String)>>,
}

impl TextTable {
    pub fn with_header(titles: &[&str]) -> Self {
        let mut table = Self::default();
        table.row(titles.iter().map(|title| (DIM, title)));
        table
    }

    /// Escapes the cells, which may hold a server's text.
    pub fn row(&mut self, cells: impl IntoIterator<Item = (Style, impl AsRef<str>)>) {
        let cells = cells.into_iter().map(|(style, text)| (style, escape(text.as_ref())));
        self.rows.push(cells.collect());
    }

    /// Each row with its newline, cut to `width` if there is one.
    pub fn render(&self, width: Option<usize>) -> String {
        let columns = self.column_widths();
        let mut text = String::new();
        for row in &self.rows {
            let mut line = String::new();
            let mut padding = 0;
            for (column, (style, cell)) in row.iter().enumerate() {
                if !cell.is_empty() {
                    let _ = write!(line, "{}{style}{cell}{style:#}", " ".repeat(padding));
                    padding = 0;
                }
                padding += (columns[column] + GAP).saturating_sub(measure_text_width(cell));
            }
            text += &truncate_str(&line, width.unwrap_or(usize::MAX), "…");
            text.push('\n');
        }
        text
    }

    fn column_widths(&self) -> Vec<usize> {
        let mut widths = vec![0; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
        for (_, aligned) in self.rows.iter().filter_map(|row| row.split_last()) {
            for (width, (_, cell)) in widths.iter_mut().zip(aligned) {
                *width = measure_text_width(cell).max(*width);
            }
        }
        widths
    }
}

/// `COLUMNS` also fits the output to a terminal that it reaches through a pipe.
pub fn terminal_width() -> Option<usize> {
    let of_terminal = console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    of_terminal
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok().filter(|columns| *columns > 0))
}
