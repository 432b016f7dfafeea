//! Reads the tables of `docs/lifecycle.md`, so that the page cannot drift from the code.

use std::sync::LazyLock;

use mcp_tether::State;

pub const PAGE: &str = include_str!("../../docs/lifecycle.md");

/// A row of the transition table.
#[derive(Debug)]
pub struct Row {
    pub number: u8,
    pub from: &'static str,
    pub to: &'static str,
    pub methods: Vec<&'static str>,
}

pub static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let row = |cells: Vec<&'static str>| Row {
        number: cells[0].parse().expect("a row starts with its number"),
        from: cells[1],
        to: cells[2],
        methods: quoted(cells[4]).collect(),
    };
    table("| Row | From | To | Trigger | Method |").map(row).collect()
});

static STATES: LazyLock<Vec<Vec<&str>>> =
    LazyLock::new(|| table("| State | Meaning | Tools |").collect());

/// Whether `state` publishes tools, or `None` if it leaves them as they were.
pub fn publishes_tools(state: State) -> Option<bool> {
    let cells = STATES.iter().find(|cells| names(cells[0].trim_matches('`'), state));
    match cells.expect("the page lists every state")[2] {
        "Published" => Some(true),
        "Withdrawn" => Some(false),
        "Unchanged" => None,
        other => panic!("the page says that tools are `{other}` in {state}"),
    }
}

pub fn names(cell: &str, state: State) -> bool {
    cell == "Any" || cell.eq_ignore_ascii_case(state.as_str())
}

/// The cells of each row of the table whose header starts with `header`.
pub fn table(header: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    assert!(PAGE.contains(header), "the page has no table `{header}`");
    let lines = PAGE.lines().skip_while(move |line| !line.starts_with(header)).skip(2);
    lines
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect())
}

/// The words that `text` has in backticks.
pub fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}
