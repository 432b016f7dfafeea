//! One tool and its parameters, for a person to read.

use std::fmt::Write;

use mcp_tether::CatalogTool;

use crate::{
    output::{BOLD, DIM, escape, escape_block},
    schema::Schema,
};

/// How far the members of objects are shown, and how many in all. A schema may refer to itself.
const MAX_DEPTH: usize = 3;
const MAX_PARAMETERS: usize = 500;

pub fn render(entry: &CatalogTool, width: Option<usize>) -> String {
    let tool = entry.tool();
    let kind = match (tool.is_read_only(), tool.is_destructive()) {
        (true, _) => "  read-only",
        (_, true) if tool.annotations().is_some() => "  destructive",
        _ => "",
    };
    let text = format!("{BOLD}{}{BOLD:#}{DIM}{kind}{DIM:#}\n", entry.name());
    let mut page = Page { text, width, shown: 0 };
    page.paragraph(&tool.description().unwrap_or_default(), 0);
    let root = Schema::parse(tool.input_schema());
    let is_empty = Schema::of(&root).properties().is_empty();
    page.text += if is_empty { "\nIt lists no parameters.\n" } else { "\n" };
    page.parameters(Schema::of(&root), 1);
    page.text
}

struct Page {
    text: String,
    width: Option<usize>,
    shown: usize,
}

impl Page {
    fn parameters(&mut self, object: Schema<'_>, depth: usize) {
        for property in object.properties() {
            self.shown += 1;
            if self.shown > MAX_PARAMETERS {
                return;
            }
            let schema = property.schema;
            let mut facts = vec![schema.summary()];
            facts.extend(property.is_required.then(|| "required".to_owned()));
            facts.extend(schema.keyword("default").map(|default| format!("default {default}")));
            let (indent, name, facts) =
                ("  ".repeat(depth), escape(property.name), escape(&facts.join(", ")));
            _ = writeln!(self.text, "{indent}{BOLD}{name}{BOLD:#}  {DIM}{facts}{DIM:#}");
            let description = schema.keyword("description").and_then(|it| it.as_str());
            self.paragraph(description.unwrap_or_default(), depth + 2);
            if depth < MAX_DEPTH {
                self.parameters(if schema.is_list() { schema.items() } else { schema }, depth + 1);
            }
        }
    }

    fn paragraph(&mut self, text: &str, depth: usize) {
        let (indent, text) = ("  ".repeat(depth), escape_block(text.trim()));
        let options = textwrap::Options::new(self.width.unwrap_or(usize::MAX));
        let options = options.initial_indent(&indent).subsequent_indent(&indent);
        if !text.is_empty() {
            _ = writeln!(self.text, "{}", textwrap::fill(&text, options));
        }
    }
}
