//! Lists the settings in a launcher's config file, be it INI, TOML or YAML.
//!
//! Only the URLs under a few keys matter, so one loose reader does for all three. A parser for each
//! would be linked into every host that has the default features.

/// Sections whose keys mean what they mean at the top of the file: pip's, Bun's, and uv's in a project.
const PLAIN_SECTIONS: [&str; 3] = ["global.", "tool.uv.", "install."];

/// Each value as it is written, under its dotted path, in the file's order.
pub(super) fn settings(text: &str) -> Vec<(String, String)> {
    let mut tables: Vec<Vec<(String, String)>> = vec![Vec::new()];
    // The section, and then YAML's parents, each with the least indentation of its children.
    let mut parents: Vec<(usize, &str)> = Vec::new();
    for line in text.lines().map(|line| line.split(" #").next().unwrap_or_default()) {
        let (content, indentation) = (line.trim(), line.len() - line.trim_start().len());
        let Some(table) = tables.last_mut().filter(|_| !content.starts_with(['#', ';'])) else {
            continue;
        };
        let is_open =
            |value: &str| value.matches(['[', '{']).count() > value.matches([']', '}']).count();
        match (table.last_mut(), split(content)) {
            (Some((_, value)), _) if is_open(value) => *value += &format!(" {content}"),
            _ if content.starts_with('[') => {
                parents = vec![(0, content.trim_matches(['[', ']', ' ']))];
                tables.push(Vec::new());
            }
            (_, Some((key, value))) => {
                parents.retain(|(least, _)| *least <= indentation);
                let path = Vec::from_iter(parents.iter().map(|(_, it)| *it).chain([key])).join(".");
                parents.extend(content.ends_with(':').then_some((indentation + 1, key)));
                table.push((path, value.to_owned()));
            }
            (Some((_, value)), None) if indentation > 0 => *value += &format!(" {content}"),
            _ => {}
        }
    }
    // uv uses such an index only for the dependencies that a project has pinned to it.
    tables.retain(|table| {
        !table.iter().any(|(path, it)| path.ends_with("index.explicit") && it == "true")
    });
    let with_plain_path = |(path, value): (String, String)| {
        let plain = PLAIN_SECTIONS.iter().find_map(|section| path.strip_prefix(section));
        (plain.unwrap_or(&path).to_owned(), value)
    };
    tables.into_iter().flatten().map(with_plain_path).collect()
}

/// Splits `key = value`, `key: value` or `key:`. A URL on a line of its own has no key.
fn split(line: &str) -> Option<(&str, &str)> {
    let separators = [line.find('='), line.find(": "), line.strip_suffix(':').map(str::len)];
    let at = separators.into_iter().flatten().min()?;
    let key = line[..at].trim();
    (!key.contains("://") || line.ends_with(':')).then(|| (key, line[at + 1..].trim()))
}
