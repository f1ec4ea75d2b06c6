//! The commands that look after a server's data.

pub mod access;
pub mod backup;
pub mod export;
pub mod sql;
