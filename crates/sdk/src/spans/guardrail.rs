use super::active::ActiveSpan;
use super::common_span_methods;

/// One check by a guardrail: a content filter, a sandbox's policy or a request for approval.
///
/// ```
/// use spanledger_sdk::{GuardrailSpan, Verdict};
///
/// GuardrailSpan::start("sandbox").end_with(Verdict::Deny, "writes outside the workspace");
/// ```
#[derive(Debug)]
#[must_use = "a span that is not ended is recorded as cancelled"]
pub struct GuardrailSpan {
    span: ActiveSpan,
}

/// What a guardrail decided. `Deny`, `Modify` and `Warn` count as hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The check passed.
    Allow,
    /// Approval was requested and granted.
    Approve,
    /// The guardrail blocked the content or the action, or approval was refused.
    Deny,
    /// The guardrail changed the content.
    Modify,
    /// The guardrail flagged the content and let it through.
    Warn,
}

impl GuardrailSpan {
    /// Starts a check by the guardrail called `name`.
    pub fn start(name: impl Into<String>) -> Self {
        Self { span: ActiveSpan::start("run_guardrail", "gen_ai.security.guardrail.name", name.into()) }
    }

    /// Ends the span with the decision. `reason` may be empty. A denial does not mark the span as failed.
    pub fn end_with(self, verdict: Verdict, reason: &str) {
        let verdict = match verdict {
            Verdict::Allow => "allow",
            Verdict::Approve => "approve",
            Verdict::Deny => "deny",
            Verdict::Modify => "modify",
            Verdict::Warn => "warn",
        };
        self.span.set("gen_ai.security.verdict.type", verdict);
        self.span.set_text("gen_ai.security.verdict.reason", reason);
        self.end();
    }

    common_span_methods!();
}
