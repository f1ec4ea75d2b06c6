//! An agent and a provider that really do what a what-if only simulates. They share no code with the simulator.

mod agent;
mod provider;

pub use agent::{Agent, UNUSED_TOOLS};
pub use provider::{GPT, GPT_MINI, HAIKU, SONNET};
