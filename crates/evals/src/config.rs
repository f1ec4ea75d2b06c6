//! The tables `[evals]` and `[alerts]`. Addresses and keys are set here and nowhere else.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Alert, Budget, EndpointConfig, GraderEndpointConfig, InProject, Rule, WebhookConfig};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EvalsConfig {
    pub interval_seconds: f64,
    pub session_quiet_seconds: u32,
    pub endpoints: BTreeMap<String, EndpointConfig>,
    pub graders: BTreeMap<String, GraderEndpointConfig>,
    pub rules: Vec<InProject<Rule>>,
}

impl Default for EvalsConfig {
    fn default() -> Self {
        Self {
            interval_seconds: 5.0,
            session_quiet_seconds: 1800,
            endpoints: BTreeMap::new(),
            graders: BTreeMap::new(),
            rules: Vec::new(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertsConfig {
    pub interval_seconds: f64,
    /// Where people reach this server, for the links in notifications.
    pub base_url: Option<String>,
    pub webhooks: BTreeMap<String, WebhookConfig>,
    pub rules: Vec<InProject<Alert>>,
    pub budgets: Vec<InProject<Budget>>,
}

impl Default for AlertsConfig {
    fn default() -> Self {
        Self {
            interval_seconds: 15.0,
            base_url: None,
            webhooks: BTreeMap::new(),
            rules: Vec::new(),
            budgets: Vec::new(),
        }
    }
}
