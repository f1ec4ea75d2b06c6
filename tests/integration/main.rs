//! Tests of the real binary on the real engine. They are one binary, because each more takes long to link.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod demo;
mod explain;
mod dashboards;
mod external;
mod evals;
mod access;
mod external;
mod import;
mod lifecycle;
mod lists;
mod otlp;
mod pitfalls;
mod privacy;
mod recordings;
mod removal;
mod replay;
mod rollups;
mod sdk;
mod settling;
mod support;
mod transfer;
mod usage;
