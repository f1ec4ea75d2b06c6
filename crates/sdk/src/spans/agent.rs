use serde::Serialize;
use serde_json::json;

use super::active::ActiveSpan;
use super::{common_span_methods, run_method};
use crate::ContextBuilder;

/// One run of an agent, usually a turn of a conversation. Nested in another agent span, it is a sub-agent.
///
/// ```
/// use spanledger_sdk::{AgentSpan, ToolSpan};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let turn = AgentSpan::start("support").session("chat-7").user("user-42").input("Where is my order?");
/// let answer = turn
///     .run(async {
///         ToolSpan::start("find_order").end_with("shipped"); // A child, with the same session and user.
///         std::io::Result::Ok("It has shipped.")
///     })
///     .await?;
/// assert_eq!(answer, "It has shipped.");
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a span that is not ended is recorded as cancelled"]
pub struct AgentSpan {
    span: ActiveSpan,
}

impl AgentSpan {
    /// Starts a run of the agent called `name`.
    pub fn start(name: impl Into<String>) -> Self {
        Self { span: ActiveSpan::start("invoke_agent", "gen_ai.agent.name", name.into()) }
    }

    /// Records the agent's input.
    pub fn input(self, task: &(impl Serialize + ?Sized)) -> Self {
        if let Some(text) = self.span.capture(task) {
            let message = json!([{"role": "user", "parts": [{"type": "text", "content": text}]}]);
            self.span.set("gen_ai.input.messages", message.to_string());
        }
        self
    }

    /// Labels the prompts of all the model calls beneath this span.
    pub fn context(self, context: &ContextBuilder) -> Self {
        self.span.set_all([self.span.segments(context)]);
        self
    }

    /// Ends the span with the agent's answer.
    pub fn end_with(self, answer: &(impl Serialize + ?Sized)) {
        if let Some(text) = self.span.capture(answer) {
            let parts = json!([{"type": "text", "content": text}]);
            let message = json!([{"role": "assistant", "parts": parts, "finish_reason": "stop"}]);
            self.span.set("gen_ai.output.messages", message.to_string());
        }
        self.end();
    }

    run_method!();
    common_span_methods!();
}
