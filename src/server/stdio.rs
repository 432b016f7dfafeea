//! The stdio methods of the builder.
