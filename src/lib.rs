//! Keeps a host connected to its Model Context Protocol servers.
