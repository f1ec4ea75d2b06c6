use serde::Serialize;

use super::active::ActiveSpan;
use super::{common_span_methods, run_method};

/// One call of a tool, in the app or on an MCP server.
///
/// ```
/// use spanledger_sdk::ToolSpan;
///
/// let tool = ToolSpan::mcp("files", "read_file").call_id("call_1").arguments(r#"{"path":"a.txt"}"#);
/// tool.end_with(&serde_json::json!({"content": [{"type": "text", "text": "hello"}]}));
/// ```
#[derive(Debug)]
#[must_use = "a span that is not ended is recorded as cancelled"]
pub struct ToolSpan {
    span: ActiveSpan,
    is_mcp: bool,
}

impl ToolSpan {
    /// Starts a call of the tool called `name`.
    pub fn start(name: impl Into<String>) -> Self {
        Self { span: ActiveSpan::start("execute_tool", "gen_ai.tool.name", name.into()), is_mcp: false }
    }

    /// Starts a call of a tool on an MCP server.
    pub fn mcp(server: impl Into<String>, name: impl Into<String>) -> Self {
        let Self { span, .. } = Self::start(name);
        span.set("mcp.method.name", "tools/call");
        span.set("spanledger.mcp.server", server.into());
        Self { span, is_mcp: true }
    }

    /// Records the id that the model gave the call, which pairs it with its result in later prompts.
    pub fn call_id(self, id: impl Into<String>) -> Self {
        self.span.set("gen_ai.tool.call.id", id.into());
        self
    }

    /// Records the arguments: a string as it is, and anything else as JSON.
    pub fn arguments(self, arguments: &(impl Serialize + ?Sized)) -> Self {
        if let Some(text) = self.span.capture(arguments) {
            self.span.set("gen_ai.tool.call.arguments", text);
        }
        self
    }

    /// Ends the span with the tool's result. An MCP result with `isError` marks the span as failed.
    pub fn end_with(self, result: &(impl Serialize + ?Sized)) {
        if let Some(text) = self.span.capture(result) {
            self.span.set("gen_ai.tool.call.result", text);
        }
        if self.is_mcp && serde_json::to_value(result).is_ok_and(|result| result["isError"] == true) {
            return self.fail("tool_error", "the MCP tool reported an error");
        }
        self.end();
    }

    run_method!();
    common_span_methods!();
}
