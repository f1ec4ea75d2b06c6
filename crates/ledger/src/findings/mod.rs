//! Waste and trouble.

mod unused_tools;

pub use unused_tools::{ToolFigures, unused_tools};
