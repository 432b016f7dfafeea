//! The list of hosts' files, which `wrap` and `unwrap` print when they are given no target.

use mcp_tether::config::{Loader, wrap::user_files};
use serde_json::json;

use super::report::{from_home, title};
use crate::exit::Exit;
use crate::output::{BOLD, PLAIN, Printer};
use crate::table::TextTable;

pub async fn print(verb: &str, printer: Printer) -> Result<(), Exit> {
    let of_user = user_files();
    let (mut table, mut files) = (TextTable::with_header(&["HOST", "SCOPE", "FILE"]), Vec::new());
    for found in Loader::new().find_files() {
        let scope = if of_user.contains(&found) { "user" } else { "project" };
        let (dialect, path) = (found.0, found.1.display().to_string());
        table.row([(BOLD, title(dialect)), (PLAIN, scope), (PLAIN, &from_home(&path))]);
        files.push(json!({ "host": dialect.as_str(), "scope": scope, "path": path }));
    }
    let text = if files.is_empty() {
        "No known host has a config file here. Name one with --config FILE.\n".into()
    } else {
        let advice = format!("Add --all to {verb} the user's files, or --config FILE for any one");
        format!("{}Nothing was changed. {advice}.\n", table.render(None))
    };
    printer.print(&json!({ "files": files }), || text).await
}
