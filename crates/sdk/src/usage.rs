use opentelemetry::KeyValue;

/// Token counts, for a provider whose responses [`Api`](crate::Api) does not cover.
///
/// ```
/// use spanledger_sdk::{ModelSpan, Usage};
///
/// ModelSpan::custom("aws.bedrock", "amazon.nova-pro-v1:0").usage(Usage::new(1200, 80).cache_read(1024)).end();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Usage {
    pub(crate) input: Option<u64>,
    pub(crate) cache_read: Option<u64>,
    pub(crate) cache_write: Option<u64>,
    pub(crate) output: Option<u64>,
    pub(crate) reasoning: Option<u64>,
}

impl Usage {
    /// `input` includes cache reads and writes, and `output` includes reasoning.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input: Some(input), output: Some(output), ..Self::default() }
    }

    /// The part of the input that was read from the prompt cache.
    pub fn cache_read(self, tokens: u64) -> Self {
        Self { cache_read: Some(tokens), ..self }
    }

    /// The part of the input that was written to the prompt cache.
    pub fn cache_write(self, tokens: u64) -> Self {
        Self { cache_write: Some(tokens), ..self }
    }

    /// The part of the output that was spent on reasoning.
    pub fn reasoning(self, tokens: u64) -> Self {
        Self { reasoning: Some(tokens), ..self }
    }

    pub(crate) fn attributes(self) -> impl Iterator<Item = KeyValue> {
        [
            ("gen_ai.usage.input_tokens", self.input),
            ("gen_ai.usage.cache_read.input_tokens", self.cache_read),
            ("gen_ai.usage.cache_creation.input_tokens", self.cache_write),
            ("gen_ai.usage.output_tokens", self.output),
            ("gen_ai.usage.reasoning.output_tokens", self.reasoning),
        ]
        .into_iter()
        .filter_map(|(key, tokens)| Some(KeyValue::new(key, i64::try_from(tokens?).ok()?)))
    }
}

/// Adds the known counts. Where none is known, neither is the sum.
pub(crate) fn sum(counts: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    counts.into_iter().flatten().reduce(u64::saturating_add)
}
