//! The oauth methods of the builder.
