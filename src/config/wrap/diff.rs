//! Shows how an entry's command and arguments change, without its secrets.
//!
//! A diff of the file itself would show whatever shares a line with the command, such as `env`.

use similar::TextDiff;

use super::command_line::quote;
use super::plan::Plan;

/// Each line starts with `-`, `+` or a space.
pub(super) fn of(plan: &Plan<'_>) -> String {
    let [before, after] = [&plan.before, &plan.after()].map(|words| shown(words, plan));
    let diff = TextDiff::from_lines(&before, &after);
    diff.iter_all_changes().map(|line| format!("{} {line}", line.tag())).collect()
}

/// Leaves out the server's own arguments. A word from the file ends at its first `=` or space,
/// since a value may follow, as in a hand-written `--env` or `--header`.
fn shown(words: &[&str], plan: &Plan<'_>) -> String {
    let words = words[..words.len() - plan.arguments].iter().map(|word| {
        match word.find(['=', ' ', '\t']).filter(|_| plan.before.contains(word)) {
            Some(end) => quote(&format!("{}…", &word[..=end])),
            None => quote(word),
        }
    });
    let words: Vec<_> = words.chain((plan.arguments > 0).then(|| "…".into())).collect();
    format!("command: {}\nargs: [{}]\n", words[0], words[1..].join(", "))
}
