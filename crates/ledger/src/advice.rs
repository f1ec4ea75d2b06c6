//! How to get more out of each instrumentation library.

#[derive(Clone, Copy, Debug)]
pub struct LibraryAdvice {
    /// A part of its scope's name, in lower case.
    scope: &'static str,
    /// How to make it send prompts and replies.
    pub for_content: &'static str,
    pub content_setting: Option<&'static str>,
}

const SET: &str = "Set this variable where the app runs.";
const UNSET: &str = "It sends content unless that is turned off. Check this setting.";
const GENAI: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true";

const fn by(scope: &'static str, for_content: &'static str, setting: &'static str) -> LibraryAdvice {
    LibraryAdvice { scope, for_content, content_setting: Some(setting) }
}

const fn without_setting(scope: &'static str, for_content: &'static str) -> LibraryAdvice {
    LibraryAdvice { scope, for_content, content_setting: None }
}

const ADVICE: &[LibraryAdvice] = &[
    by(
        "claude_code",
        "Set these variables for Claude Code, or import its transcript files, which hold every prompt.",
        "OTEL_LOG_USER_PROMPTS=1 OTEL_LOG_ASSISTANT_RESPONSES=1 OTEL_LOG_TOOL_DETAILS=1 OTEL_LOG_TOOL_CONTENT=1 OTEL_LOG_RAW_API_BODIES=1",
    ),
    without_setting(
        "codex",
        "Codex exports no requests or replies. Import its transcript files, which hold them.",
    ),
    by("gemini-cli", SET, "GEMINI_TELEMETRY_LOG_PROMPTS=true"),
    by("openinference", UNSET, "OPENINFERENCE_HIDE_INPUTS=false"),
    by("traceloop", UNSET, "TRACELOOP_TRACE_CONTENT=true"),
    by("openlit", UNSET, "openlit.init(capture_message_content=True)"),
    by("pydantic-ai", UNSET, "InstrumentationSettings(include_content=True)"),
    by("litellm", UNSET, "litellm.turn_off_message_logging = False"),
    by("langsmith", UNSET, "LANGSMITH_HIDE_INPUTS=false"),
    by("gcp.vertex.agent", SET, GENAI),
    by("botocore", SET, GENAI),
    by("microsoft.extensions.ai", SET, GENAI),
    by("haystack", SET, "HAYSTACK_CONTENT_TRACING_ENABLED=true"),
    by("agent_framework", SET, "ENABLE_SENSITIVE_DATA=true"),
    by("semantic_kernel", SET, "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true"),
    by("semantickernel", SET, "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true"),
    without_setting("openrouter", "Turn off Privacy Mode on the Broadcast destination."),
    without_setting(
        "springframework",
        "Spring AI writes prompts to the application log only. Add an `ObservationFilter` that sets `gen_ai.input.messages`.",
    ),
    without_setting(
        "langfuse",
        "Pass `input` and `output` to the generation, and check the client's `mask` function.",
    ),
    without_setting("mlflow", "Use `autolog`, or call `set_inputs` and `set_outputs` on the span."),
];

/// `None` for a library that follows the GenAI conventions' own setting, or that we don't know.
pub fn library_advice(scope: &str) -> Option<LibraryAdvice> {
    if scope == "ai" {
        return Some(by("ai", UNSET, "experimental_telemetry: { isEnabled: true, recordInputs: true }"));
    }
    let scope = scope.to_lowercase();
    ADVICE.iter().find(|advice| scope.contains(advice.scope)).copied()
}
