//! Whether a URI may have come from a template of RFC 6570. The server makes the exact decision.

/// How many of the template's characters are fixed, if the URI has them all in order.
pub(crate) fn fit(template: &str, uri: &str) -> Option<usize> {
    let mut parts = template.split('{');
    let first = parts.next()?;
    let mut literals: Vec<_> =
        parts.map(|part| part.split_once('}').map_or(part, |it| it.1)).collect();
    let fixed = first.len() + literals.iter().map(|literal| literal.len()).sum::<usize>();
    let rest = uri.strip_prefix(first)?;
    let Some(last) = literals.pop() else { return rest.is_empty().then_some(fixed) };
    let mut rest = rest.strip_suffix(last)?;
    for literal in literals {
        rest = rest.split_once(literal)?.1;
    }
    Some(fixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_fits_if_it_has_the_fixed_parts_in_order() {
        assert_eq!(fit("db://{table}/rows/{id}.json", "db://users/rows/7.json"), Some(16));
        assert_eq!(fit("file:///{+path}{?q}", "file:///a/b?q=1"), Some(8));
        assert_eq!(fit("a://{id}", "a://{id}"), Some(4));
        assert_eq!(fit("db://{table}/rows/{id}", "db://users/7"), None);
        assert_eq!(fit("a://x{n}x", "a://x"), None);
        assert_eq!(fit("a://fixed", "a://fixed/more"), None);
    }
}
