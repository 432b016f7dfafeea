/// How many more retries a server gets.
///
/// ```
/// let mut budget = mcp_tether::policy::Budget::new(1);
/// assert!(budget.charge());
/// assert!(!budget.charge());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    size: u32,
    left: u32,
}

impl Budget {
    /// A full budget of `retries`.
    pub const fn new(retries: u32) -> Self {
        Self { size: retries, left: retries }
    }

    /// Pays for one retry. False if the budget is spent.
    #[must_use]
    pub fn charge(&mut self) -> bool {
        let affordable = self.left > 0;
        self.left = self.left.saturating_sub(1);
        affordable
    }

    /// The retries that can still be paid for.
    pub const fn left(&self) -> u32 {
        self.left
    }

    /// Whether nothing has been charged.
    pub const fn is_full(&self) -> bool {
        self.left == self.size
    }
}
