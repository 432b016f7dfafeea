#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StdioSettings {}
