//! The agent: a search, then a loop of model calls and tools, with a retry and a guardrail.

use std::time::Duration;

use serde_json::{Value, json};
use spanledger_sdk::{
    AgentSpan, Api, ContextBuilder, Document, GuardrailSpan, ModelSpan, RetrievalSpan, Score, SegmentKind,
    ToolSpan, Verdict,
};

use super::provider::Provider;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

const QUESTION: &str = "Order 1042 came broken. Can I have my money back?";
const POLICY: &str = "Damaged goods are refunded in full. Refunds above $100 need a manager's approval.";
const MAX_STEPS: usize = 6;
const MAX_ATTEMPTS: u64 = 3;

/// Answers one question, and records the feedback that a user would give afterwards.
pub async fn converse(provider: &Provider, model: &str, session: &str) -> Result<String, Error> {
    let turn = AgentSpan::start("support").session(session).user("user-42").input(QUESTION);
    let reference = turn.reference();
    let answer = turn.run(answer(provider, model)).await?;
    if let Some(reference) = reference {
        reference.score(Score::feedback(true));
    }
    Ok(answer)
}

async fn answer(provider: &Provider, model: &str) -> Result<String, Error> {
    RetrievalSpan::start("handbook")
        .query(QUESTION)
        .end_with([Document::new("refunds.md").score(0.9).text(POLICY)]);

    let mut context = ContextBuilder::new();
    let profile = context.text(SegmentKind::Memory, "profile", "This customer prefers short answers.");
    let policy = context.text(SegmentKind::Retrieved, "refunds.md", POLICY);
    let mut messages = vec![
        json!({"role": "system", "content": format!("You are a shop's support agent.\n{profile}")}),
        json!({"role": "user", "content": format!("{policy}\n\n{QUESTION}")}),
    ];
    for _ in 0..MAX_STEPS {
        let request = json!({"model": model, "messages": messages, "tools": [tool("find_order"), tool("refund_order")]});
        let reply = complete(provider, &request, &context).await?;
        let Some(calls) = reply["tool_calls"].as_array().filter(|calls| !calls.is_empty()) else {
            return Ok(reply["content"].as_str().unwrap_or_default().to_owned());
        };
        messages.push(reply.clone());
        messages.extend(calls.iter().map(run_tool));
    }
    Err(format!("no answer after {MAX_STEPS} steps").into())
}

fn tool(name: &str) -> Value {
    let parameters =
        json!({"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]});
    json!({"type": "function", "function": {"name": name, "parameters": parameters}})
}

/// Returns the model's message.
async fn complete(provider: &Provider, request: &Value, context: &ContextBuilder) -> Result<Value, Error> {
    let mut call = ModelSpan::start(Api::OpenAiChat, request).context(context);
    let mut attempt = 1;
    loop {
        let (status, response) = provider.send(request).await?;
        if status == 200 {
            call.end_with(&response);
            return Ok(response["choices"][0]["message"].clone());
        }
        let message = response["error"]["message"].as_str().unwrap_or("no reason given");
        if status != 429 || attempt == MAX_ATTEMPTS {
            call.fail(&status.to_string(), message);
            return Err(format!("the provider answered {status}: {message}").into());
        }
        let retry = call.retry("429", message);
        tokio::time::sleep(Duration::from_millis(200 * attempt)).await;
        (call, attempt) = (retry.start(), attempt + 1);
    }
}

/// Returns the message that holds the result.
fn run_tool(call: &Value) -> Value {
    let id = call["id"].as_str().unwrap_or_default();
    let name = call["function"]["name"].as_str().unwrap_or_default();
    let span = ToolSpan::start(name).call_id(id).arguments(&call["function"]["arguments"]);
    let result = span.scope().run_sync(|| match name {
        "find_order" => r#"{"order":1042,"item":"espresso machine","paid_usd":349}"#,
        "refund_order" => {
            GuardrailSpan::start("refund_limit").end_with(Verdict::Deny, "above $100 without approval");
            "Denied: a manager must approve this refund."
        }
        _ => "There is no such tool.",
    });
    span.end_with(result);
    json!({"role": "tool", "tool_call_id": id, "content": result})
}
