//! What each notice means to a user, and how to fix it.

use spanledger_model::{Call, Notice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoticeText {
    pub title: &'static str,
    pub explanation: &'static str,
    /// What to do, in a sentence. `None` where nothing is wrong.
    pub fix: Option<&'static str>,
    /// The setting that `fix` speaks of, ready to copy.
    pub setting: Option<&'static str>,
}

pub fn describe_notice(notice: Notice) -> NoticeText {
    let (title, explanation, fix, setting) = match notice {
        Notice::ContentNotCaptured => (
            "Content capture is off",
            "The span has no prompt, so its input can't be split into segments or compared with earlier calls.",
            Some(
                "Turn on content capture in the instrumentation library. OpenTelemetry's official libraries read this variable. Older versions expect the value `true`.",
            ),
            Some("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ),
        Notice::ContentCut => (
            "Content was truncated",
            "The instrumentation library truncated or hid part of the prompt. The missing tokens are shown as unattributed.",
            Some(
                "Raise or unset the attribute value length limit. The library may also have a length limit of its own.",
            ),
            Some("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=10000000"),
        ),
        Notice::AttributesDropped => (
            "Attributes were dropped",
            "The span had more attributes than the OpenTelemetry SDK keeps (128 by default). Messages or token counts may be missing.",
            Some("Raise the limit on the number of attributes."),
            Some("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000"),
        ),
        Notice::UsageMissing => (
            "Usage is missing",
            "The span has no token counts, so the totals leave this call out.",
            Some("Update the instrumentation library, or set the token counts on the span."),
            Some("gen_ai.usage.input_tokens, gen_ai.usage.output_tokens"),
        ),
        Notice::StreamUsageMissing => (
            "The stream reported no usage",
            "OpenAI-style streams include token counts only if the request asks for them, so the totals leave this call out.",
            Some("Ask for usage in the request, and read the stream to its end."),
            Some(r#"stream_options={"include_usage": true}"#),
        ),
        Notice::InputUsageMissing => (
            "The input token count is missing",
            "The span reports output tokens but no input tokens, so the cost is too low.",
            Some("Update the instrumentation library, or set the input tokens on the span."),
            Some("gen_ai.usage.input_tokens"),
        ),
        Notice::CacheUsageMissing => (
            "Cached tokens are not reported",
            "All input is priced as uncached, so the cost may be too high.",
            Some("Update the instrumentation library, or set the cached tokens on the span."),
            Some("gen_ai.usage.cache_read.input_tokens, gen_ai.usage.cache_write.input_tokens"),
        ),
        Notice::CacheLifetimeAssumed => (
            "The cache TTL was assumed",
            "The span doesn't report the TTL of its cache writes. They are priced at the default TTL: 5 minutes for Claude and 30 minutes for GPT.",
            Some("If the app requests the extended TTL, record how many tokens were written with it."),
            Some("anthropic.usage.cache_creation.ephemeral_1h_input_tokens"),
        ),
        Notice::UnexplainedTokens => (
            "Some tokens are unexplained",
            "The reported total is more than input plus output. The difference is often cached input, and is not priced.",
            Some("Update the instrumentation library, so that it reports cache reads and writes."),
            None,
        ),
        Notice::ReportedTwice => (
            "Reported by two libraries",
            "Several spans describe this request. It is counted once.",
            Some("To send less telemetry, turn off one of the two instrumentations."),
            None,
        ),
        Notice::ContextChangedByProvider => (
            "The provider changed the context",
            "The provider cleared, compacted or added to the prompt, so the text that was sent is not what the model saw.",
            None,
            None,
        ),
        Notice::Unpriced => (
            "The model has no price",
            "The totals leave out the cost of this call.",
            Some(
                "Give the model an alias or a price in the configuration file. Past calls are then repriced.",
            ),
            Some("[prices.aliases]\n\"your-model\" = \"gpt-4o\""),
        ),
    };
    NoticeText { title, explanation, fix, setting }
}

/// Adds or removes a notice. The list stays sorted, so that a second run changes nothing.
pub(crate) fn set_notice(call: &mut Call, notice: Notice, applies: bool) {
    call.notices.retain(|present| *present != notice);
    if applies {
        call.notices.push(notice);
    }
    call.notices.sort_unstable();
}
