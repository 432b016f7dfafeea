//! The http methods of the builder.
