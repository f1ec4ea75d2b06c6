//! Exceptions by which frameworks steer a run. Instrumentations record them as errors, though nothing went wrong.

use spanledger_model::Failure;

const CONTROL_FLOW: &[&str] = &[
    // LangGraph
    "GraphInterrupt",
    "NodeInterrupt",
    "GraphBubbleUp",
    "GraphDrained",
    "ParentCommand",
    "Interrupt",
    // Pydantic AI
    "ApprovalRequired",
    "CallDeferred",
    "SkipModelRequest",
    "SkipToolExecution",
    // LlamaIndex, Haystack, Strands, Agno, CrewAI, Genkit and Temporal
    "WaitingForEvent",
    "WorkflowDone",
    "BreakpointException",
    "InterruptException",
    "StopAgentRun",
    "HumanFeedbackPending",
    "ToolInterruptError",
    "ContinueAsNewError",
    // Python ends a generator with these, and Next.js redirects.
    "GeneratorExit",
    "StopIteration",
    "StopAsyncIteration",
    "NEXT_REDIRECT",
];

/// The class is in the failure's type, or begins its message.
pub(super) fn is_control_flow(failure: &Failure) -> bool {
    let mut words = failure.message.trim_start_matches(['(', '[']).split(['(', ':', ';']);
    let mut classes = failure.error_type.as_deref().into_iter().chain(words.next());
    classes.any(|class| class.rsplit('.').next().is_some_and(|name| CONTROL_FLOW.contains(&name.trim())))
}
