//! Tests of the real binary on the real engine. They are one binary, because each more takes long to link.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod access;
mod coding_agents;
mod dashboards;
mod demo;
mod erasure;
mod evals;
mod explain;
mod external;
mod finance;
mod import;
mod langfuse;
mod lifecycle;
mod lists;
mod otlp;
mod pitfalls;
mod privacy;
mod prompts;
mod recordings;
mod releases;
mod removal;
mod replay;
mod rollups;
mod samples;
mod sdk;
mod settling;
mod support;
mod transfer;
mod usage;
