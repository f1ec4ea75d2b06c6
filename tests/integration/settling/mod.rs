//! The settle worker on the real engine. Its decisions have unit tests in `crates/settle`.

mod failures;
mod history;
mod large;
mod order;
