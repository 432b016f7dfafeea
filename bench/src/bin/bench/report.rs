//! The table, and whether each row holds.

use std::fmt;

pub struct Row {
    /// The load and the unit of its figures.
    pub title: String,
    /// Ours, rmcp's and the floor's, as far as they were measured.
    pub figures: [Option<f64>; 3],
    pub verdict: Option<Verdict>,
}

pub struct Verdict {
    pub value: f64,
    /// What `value` is, such as "x rmcp".
    pub unit: &'static str,
    pub bound: Bound,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Below(f64),
}

impl Row {
    pub fn of_all(title: impl Into<String>, figures: [f64; 3]) -> Self {
        Self { title: title.into(), figures: figures.map(Some), verdict: None }
    }

    pub fn of_ours(title: impl Into<String>, figure: f64) -> Self {
        Self { title: title.into(), figures: [Some(figure), None, None], verdict: None }
    }

    pub fn judged(self, value: f64, unit: &'static str, bound: Bound) -> Self {
        Self { verdict: Some(Verdict { value, unit, bound }), ..self }
    }
}

impl Verdict {
    fn holds(&self) -> bool {
        match self.bound {
            Bound::AtLeast(least) => self.value >= least,
            Bound::AtMost(most) => self.value <= most,
            Bound::Below(limit) => self.value < limit,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::AtLeast(least) => format!(">= {least}"),
            Self::AtMost(most) => format!("<= {most}"),
            Self::Below(limit) => format!("< {limit}"),
        })
    }
}

pub fn print_heading() {
    println!("{:<52}{:>9}{:>9}{:>9}  {:<21}target", "", "ours", "rmcp", "floor", "result");
}

/// Prints the rows, and counts those that miss their target.
pub fn print(rows: &[Row]) -> usize {
    for row in rows {
        let [ours, rmcp, floor] = row.figures.map(|figure| figure.map(rounded).unwrap_or_default());
        let mut line = format!("{:<52}{ours:>9}{rmcp:>9}{floor:>9}", row.title);
        if let Some(verdict) = &row.verdict {
            let result = format!("{} {}", rounded(verdict.value), verdict.unit);
            let word = if verdict.holds() { "ok" } else { "MISSED" };
            line += &format!("  {result:<21}{:<9}{word}", verdict.bound);
        }
        println!("{}", line.trim_end());
    }
    rows.iter().flat_map(|row| &row.verdict).filter(|verdict| !verdict.holds()).count()
}

fn rounded(figure: f64) -> String {
    let decimals = match figure.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{figure:.decimals$}")
}
