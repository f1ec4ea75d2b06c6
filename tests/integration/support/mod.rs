//! A server to test against, and spans to send it.

mod clickhouse;
mod client;
mod server;
mod spans;
pub mod wire;

pub use clickhouse::ClickHouse;
pub use client::{Client, eventually, http_client};
pub use server::{BINARY, Server, output, project, refusal, signal};
pub use spans::{SpanBuilder, chat, request, span, trace_id};
