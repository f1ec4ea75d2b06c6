//! Trace LLM calls, tools and agents with the OpenTelemetry GenAI conventions.
