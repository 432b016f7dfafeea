//! Tells a launcher's own options from its operands.

/// How a launcher reads its options.
pub(crate) struct Syntax {
    pub listed: Listed,
    /// To npm, `-registry` is one option. To most programs it is eight.
    pub letters_cluster: bool,
}

/// Tells which options take the next argument as their value.
#[derive(Clone, Copy)]
pub(crate) enum Listed {
    /// Those in these lists.
    WithValue(&'static [&'static str]),
    /// All but these.
    Switches(&'static str),
}

impl Syntax {
    fn takes_value(&self, option: &str) -> bool {
        let is_in = |list: &&str| list.split(' ').any(|listed| listed == option);
        match self.listed {
            Listed::WithValue(lists) => lists.iter().any(is_in),
            Listed::Switches(list) => !is_in(&list),
        }
    }
}

pub(crate) struct Invocation<'a> {
    /// Each with its value, which is empty for a switch.
    pub options: Vec<(String, &'a str)>,
    pub operands: Vec<&'a str>,
    /// How many arguments were read.
    pub length: usize,
}

impl<'a> Invocation<'a> {
    /// Reads until it has `most_operands`. What follows them belongs to the server.
    pub fn read(all: &'a [String], syntax: &Syntax, most_operands: usize) -> Self {
        let mut args = all.iter().map(String::as_str);
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        while operands.len() < most_operands
            && let Some(arg) = args.next()
        {
            if arg == "--" {
                operands.extend(args.by_ref().take(most_operands - operands.len()));
            } else if !arg.starts_with('-') {
                operands.push(arg);
            } else {
                let written = match arg.starts_with("--") {
                    true => vec![split_long(arg)],
                    false if syntax.letters_cluster => split_cluster(arg, syntax),
                    false => vec![split_single_dash(arg)],
                };
                for (option, attached) in written {
                    let value =
                        attached.or_else(|| syntax.takes_value(&option).then(|| args.next())?);
                    options.push((option, value.unwrap_or_default()));
                }
            }
        }
        Self { options, operands, length: all.len() - args.len() }
    }

    pub fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(|(option, _)| names.contains(&option.as_str()))
            .map(|(_, value)| *value)
    }

    /// The values of these options. Without one, the program's name is also its package's.
    pub fn values_or(&self, names: &[&str], program: Option<&&'a str>) -> Vec<&'a str> {
        let named: Vec<_> = self.values(names).collect();
        if named.is_empty() { program.into_iter().copied().collect() } else { named }
    }
}

fn split_long(arg: &str) -> (String, Option<&str>) {
    arg.split_once('=')
        .map_or((arg.to_owned(), None), |(option, value)| (option.to_owned(), Some(value)))
}

fn split_single_dash(arg: &str) -> (String, Option<&str>) {
    let (option, value) = split_long(arg);
    (if option.len() > 2 { format!("-{option}") } else { option }, value)
}

/// In `-qp3.12`, the first letter that takes a value gets the rest.
fn split_cluster<'a>(arg: &'a str, syntax: &Syntax) -> Vec<(String, Option<&'a str>)> {
    let mut options = Vec::new();
    for (at, letter) in arg.char_indices().skip(1) {
        let (option, rest) = (format!("-{letter}"), &arg[at + letter.len_utf8()..]);
        if !rest.is_empty() && (syntax.takes_value(&option) || rest.starts_with('=')) {
            options.push((option, Some(rest.trim_start_matches('='))));
            break;
        }
        options.push((option, None));
    }
    options
}
