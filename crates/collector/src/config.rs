use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use serde::Deserialize;
use spanledger_model::Project;

use crate::RedactionConfig;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CollectorConfig {
    /// The largest request, both as sent and once inflated.
    pub max_request_mib: NonZeroU16,
    /// The memory that requests may hold until they are stored.
    pub memory_budget_mib: NonZeroU32,
    /// How long a request waits for memory or a core before it is told to come back.
    pub max_wait_seconds: u16,
    /// The longest silence within a request's body. The whole body may take six times as long.
    pub body_timeout_seconds: NonZeroU16,
    /// These projects keep token counts and structure, but no text.
    pub projects_without_content: Vec<Project>,
    pub redaction: RedactionConfig,
}

impl Default for CollectorConfig {
    fn default() -> Self {
        Self {
            max_request_mib: const { NonZeroU16::new(64).unwrap() },
            memory_budget_mib: const { NonZeroU32::new(256).unwrap() },
            // Exporters give up after 10 seconds.
            max_wait_seconds: 5,
            body_timeout_seconds: const { NonZeroU16::new(10).unwrap() },
            projects_without_content: Vec::new(),
            redaction: RedactionConfig::default(),
        }
    }
}

impl CollectorConfig {
    pub(crate) fn max_request_bytes(&self) -> usize {
        usize::from(self.max_request_mib.get()) << 20
    }

    pub(crate) fn max_wait(&self) -> Duration {
        Duration::from_secs(self.max_wait_seconds.into())
    }

    pub(crate) fn body_timeout(&self) -> Duration {
        Duration::from_secs(self.body_timeout_seconds.get().into())
    }
}
