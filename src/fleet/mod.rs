//! Many servers, one catalog.
