//! OTLP receivers, library dialects and redaction.
