//! Sampling, graders, datasets, experiments, the prompt registry, alerts and budgets.
//!
//! Nothing here runs on the path of ingest. A grader that cannot decide gives an error, which counts in no average.
//! Requests go only to addresses in the server's configuration.

mod alerts;
mod background;
mod calibration;
mod config;
mod datasets;
mod definitions;
mod error;
mod experiments;
mod graders;
mod host;
mod http;
mod provider;
mod registry;
mod review;
mod rules;
mod runs;
mod scores;
mod text;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

pub use alerts::{
    Alert, AlertMetric, AlertStatus, Budget, BudgetStatus, Delivery, Firing, Mistake, Notification, Spending,
    WebhookConfig,
};
pub use calibration::{AnswerPair, Calibration, Disagreement};
pub use config::{AlertsConfig, EvalsConfig};
pub use datasets::{
    CaseEdit, CopiedCase, Dataset, DatasetChange, DatasetDetail, DatasetProperties, DatasetRecord,
    DatasetSettings, FileFormat, ImportOptions, Merge, Message, dataset_id, id_of_input, read_cases,
    write_cases,
};
pub use definitions::InProject;
pub use error::{EvalError, Result, is_name};
pub use experiments::{Candidate, Experiment, ExperimentPlan, ExperimentState, NewExperiment, Variant};
pub use graders::{
    Answers, Check, CommandResult, CommandSpec, GraderEndpointConfig, GraderInput, GraderSpec, JudgeSpec,
    LimitsSpec, Marking, Rubric, ToolOrder, ToolPattern, ToolsSpec, graders_from_text, graders_to_text,
};
pub use host::{Host, Recorded};
pub use provider::{Completion, EndpointConfig, EndpointSummary, ProviderApi, RequestedTool, cost_project};
pub use registry::{
    LATEST, LabelMove, MAX_PROMPT_BYTES, NewVersion, PRODUCTION, PromptDetail, RegisteredPrompt,
    RegisteredVersion, Registry, WantedVersion, placeholder_name,
};
pub use review::{ReviewPool, ReviewQueue};
pub use rules::{Backfill, Rule, RulePreview, RuleStatus};
pub use runs::{
    Baseline, BaselineChoice, CaseChangeKind, CaseComparison, CaseResult, Comparison, ComparisonTable,
    FigureUnit, FinishRun, Gate, NewRun, NewTrial, PairedFigure, PassRates, Run, RunReport, RunSummary,
    ScoreMean, Thresholds, junit,
};
pub use scores::{NewScore, RefusedScore, StoredScores, TargetRef, check_score};
use spanledger_model::{Project, Timestamp};
pub use spanledger_query::statistics::Estimate;
pub use spanledger_store::DatasetVersion;
use spanledger_store::Store;
pub use text::{non_finite_as_null, value_text};
pub use transcript::{Activity, ToolUse, Transcript, Turn};

use crate::definitions::Definitions;
use crate::provider::{Endpoints, Purpose};

/// A handle on all of it. Clones share their endpoints' limits.
#[derive(Clone)]
pub struct Evals {
    store: Store,
    shared: Arc<Shared>,
}

struct Shared {
    host: Arc<dyn Host>,
    endpoints: Endpoints,
    webhooks: alerts::Webhooks,
    rules: Definitions<Rule>,
    alerts: Definitions<Alert>,
    budgets: Definitions<Budget>,
    rule_interval: Duration,
    alert_interval: Duration,
    session_quiet: Duration,
    started_at: Timestamp,
}

impl Evals {
    /// `own_url` serves for links unless the configuration names another.
    pub fn new(
        store: Store,
        evals: EvalsConfig,
        alerts: AlertsConfig,
        own_url: &str,
        host: Arc<dyn Host>,
    ) -> Result<Self> {
        let endpoints = Endpoints::new(&evals, &host)?;
        let webhooks = alerts::Webhooks::new(alerts.webhooks, alerts.base_url.as_deref().unwrap_or(own_url))?;
        let shared = Shared {
            rules: Definitions::new(evals.rules, |rule| rule.prepare(&endpoints).map(drop))?,
            alerts: Definitions::new(alerts.rules, |alert| alert.check(&webhooks))?,
            budgets: Definitions::new(alerts.budgets, |budget| budget.check(&webhooks))?,
            rule_interval: interval("evals", evals.interval_seconds)?,
            alert_interval: interval("alerts", alerts.interval_seconds)?,
            session_quiet: Duration::from_secs(evals.session_quiet_seconds.into()),
            started_at: Timestamp::now(),
            host,
            endpoints,
            webhooks,
        };
        Ok(Self { store, shared: Arc::new(shared) })
    }

    pub fn endpoints(&self) -> Vec<EndpointSummary> {
        self.shared.endpoints.summaries()
    }

    /// The names of the HTTP graders in the configuration.
    pub fn grader_endpoints(&self) -> Vec<String> {
        self.shared.endpoints.graders.keys().cloned().collect()
    }

    /// `name` may be left out where there is only one.
    pub fn endpoint(&self, name: Option<&str>) -> Result<EndpointSummary> {
        Ok(self.find_endpoint(name)?.summary())
    }

    /// Sends a request in the endpoint's own format, and books its cost beside the project.
    pub async fn rerun(
        &self,
        project: &Project,
        endpoint: &str,
        request: &serde_json::Value,
    ) -> Result<Completion> {
        self.find_endpoint(Some(endpoint))?
            .complete(project, Purpose::Rerun, request)
            .await
            .map_err(EvalError::Upstream)
    }

    fn find_endpoint(&self, name: Option<&str>) -> Result<Arc<provider::Endpoint>> {
        self.shared
            .endpoints
            .find(name)
            .map_err(|cause| EvalError::Invalid(format!("The call cannot be run: {cause}")))
    }
}

fn interval(table: &str, seconds: f64) -> Result<Duration> {
    error::require!(
        (0.1..=3600.0).contains(&seconds),
        "`interval_seconds` in [{table}] must be from 0.1 to 3600."
    );
    Ok(Duration::from_secs_f64(seconds))
}
