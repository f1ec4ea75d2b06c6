//! Rules grade a sample of live traffic.
//!
//! A rule, the request for a backfill and the leader's progress are separate documents with one writer each, so no
//! write undoes another.

mod grading;
mod schedule;
mod stored;

use std::collections::BTreeMap;
use std::time::Duration;

pub use grading::RulePreview;
use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, Money, Project, TargetKind, Timestamp};
use spanledger_store::RuleUsage;
use utoipa::ToSchema;

use self::stored::{StoredBackfill, StoredRule};
use crate::error::{check_name, require};
use crate::graders::{Grader, Setting};
use crate::provider::Endpoints;
use crate::{Evals, GraderSpec, Result};

pub(crate) const RULES: &str = "eval_rules";
const PROGRESS: &str = "eval_rule_progress";
const BACKFILLS: &str = "eval_backfills";
const NANOS_PER_DAY: i64 = Duration::from_secs(86_400).as_nanos() as i64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub filter: Filter,
    pub target: TargetKind,
    /// From 0 to 1.
    pub sample_rate: f64,
    pub graders: Vec<GraderSpec>,
    /// What its judges may cost in a UTC day.
    pub daily_budget_usd: Money,
    /// How many targets it may grade in a UTC day. This also bounds a judge that has no price.
    pub daily_limit: u64,
    pub enabled: bool,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            name: String::new(),
            filter: Filter::default(),
            target: TargetKind::Trace,
            sample_rate: 0.1,
            graders: Vec::new(),
            daily_budget_usd: Money::from_usd(5.0),
            daily_limit: 100_000,
            enabled: true,
        }
    }
}

impl Rule {
    pub(crate) fn prepare(&self, endpoints: &Endpoints) -> Result<Vec<Grader>> {
        check_name("a rule", &self.name)?;
        require!(
            self.sample_rate > 0.0 && self.sample_rate <= 1.0,
            "`sample_rate` must be above 0 and at most 1. Write 5% as 0.05."
        );
        require!(self.daily_budget_usd >= Money::ZERO, "The daily budget cannot be negative.");
        Grader::prepare_all(&self.graders, Setting::Traffic, endpoints)
    }

    pub fn has_judge(&self) -> bool {
        self.graders.iter().any(|grader| matches!(grader.check, crate::Check::Judge(_)))
    }

    fn is_out_of_budget(&self, today: &RuleUsage) -> bool {
        today.targets >= self.daily_limit || (self.has_judge() && today.cost_usd >= self.daily_budget_usd)
    }
}

impl crate::definitions::Definition for Rule {
    type Stored = StoredRule;
    const COLLECTION: &str = RULES;
    const NOUN: &str = "rule";

    fn name(&self) -> &str {
        &self.name
    }

    fn is_enabled(&self) -> bool {
        self.enabled
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// When a rule of the configuration file was first seen enabled.
    active_since: Option<Timestamp>,
    /// Nothing was waiting at this time.
    caught_up_at: Timestamp,
    /// The `requested_at` of the last backfill that was finished.
    backfilled: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Backfill {
    pub from: Option<Timestamp>,
    pub to: Timestamp,
    pub requested_at: Timestamp,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RuleStatus {
    pub rule: Rule,
    /// It comes from the configuration file, and can be changed only there.
    pub configured: bool,
    pub today: RuleUsage,
    pub out_of_budget: bool,
    /// One that is under way.
    pub backfill: Option<Backfill>,
    /// How many targets that backfill has yet to grade.
    pub backfill_targets: Option<u64>,
    /// The current version of each grader, by name.
    pub grader_versions: BTreeMap<String, String>,
    /// Why it cannot run, such as an endpoint that has left the configuration.
    pub problem: Option<String>,
}

impl Evals {
    pub async fn rules(&self, project: &Project) -> Result<Vec<RuleStatus>> {
        let rules = self.shared.rules.list(&self.store.documents, Some(project)).await?;
        let statuses =
            rules.into_iter().map(|found| self.rule_status(project, found.definition, found.since.is_none()));
        futures_util::future::try_join_all(statuses).await
    }

    pub async fn rule(&self, project: &Project, name: &str) -> Result<RuleStatus> {
        let found = self.shared.rules.find(&self.store.documents, project, name).await?;
        self.rule_status(project, found.definition, found.since.is_none()).await
    }

    /// A new rule grades what becomes complete from now on.
    pub async fn put_rule(&self, project: &Project, rule: Rule) -> Result<RuleStatus> {
        rule.prepare(&self.shared.endpoints)?;
        self.shared.rules.put(&self.store.documents, project, &rule).await?;
        self.rule_status(project, rule, false).await
    }

    /// Like [`Self::put_rule`], but refuses a name that is taken.
    pub async fn create_rule(&self, project: &Project, rule: Rule) -> Result<RuleStatus> {
        let is_taken = self.shared.rules.exists(&self.store.documents, project, &rule.name).await?;
        require!(!is_taken, "There is a rule `{}` already. Choose another name.", rule.name);
        self.put_rule(project, rule).await
    }

    /// Its scores stay.
    pub async fn delete_rule(&self, project: &Project, name: &str) -> Result<()> {
        self.shared.rules.delete(&self.store.documents, project, name).await?;
        self.store.documents.delete(PROGRESS, Some(project), name).await?;
        self.cancel_backfill(project, name).await
    }

    /// Has the rule grade its sample of past traffic, within its daily budget. Errors and the scores of earlier
    /// versions of a grader are replaced.
    pub async fn backfill(
        &self,
        project: &Project,
        name: &str,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Result<RuleStatus> {
        let status = self.rule(project, name).await?;
        require!(status.rule.enabled, "The rule `{name}` is paused. Enable it first.");
        let requested_at = Timestamp::now();
        let backfill = Backfill { from, to: to.unwrap_or(requested_at), requested_at };
        require!(from.is_none_or(|from| from < backfill.to), "`from` must be before `to`.");
        let graders = status.rule.prepare(&self.shared.endpoints)?;
        let waiting = self
            .store
            .targets
            .count(&self.backfill_search(project, &status.rule, &graders, backfill))
            .await?;
        self.store.documents.put(BACKFILLS, Some(project), name, &StoredBackfill::from(backfill)).await?;
        Ok(RuleStatus { backfill: Some(backfill), backfill_targets: Some(waiting), ..status })
    }

    pub async fn cancel_backfill(&self, project: &Project, name: &str) -> Result<()> {
        Ok(self.store.documents.delete(BACKFILLS, Some(project), name).await?)
    }

    /// `None` where the rule or its grader is gone.
    pub(crate) async fn grader_version(
        &self,
        project: &Project,
        rule: &str,
        grader: &str,
    ) -> Result<Option<String>> {
        let rules = self.shared.rules.list(&self.store.documents, Some(project)).await?;
        let found = rules.iter().find(|found| found.definition.name == rule);
        let graders = found.and_then(|found| found.definition.prepare(&self.shared.endpoints).ok());
        Ok(graders.into_iter().flatten().find(|known| known.name == grader).map(|known| known.version))
    }

    async fn rule_status(&self, project: &Project, rule: Rule, configured: bool) -> Result<RuleStatus> {
        let (today, (_, backfill)) =
            tokio::try_join!(self.usage_today(project, &rule), self.progress(project, &rule))?;
        let (graders, problem) = match rule.prepare(&self.shared.endpoints) {
            Ok(graders) => (graders, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        let backfill_targets = match backfill.filter(|_| problem.is_none()) {
            Some(backfill) => Some(
                self.store.targets.count(&self.backfill_search(project, &rule, &graders, backfill)).await?,
            ),
            None => None,
        };
        Ok(RuleStatus {
            backfill_targets,
            grader_versions: graders.into_iter().map(|grader| (grader.name, grader.version)).collect(),
            out_of_budget: rule.is_out_of_budget(&today),
            rule,
            configured,
            today,
            backfill,
            problem,
        })
    }

    async fn usage_today(&self, project: &Project, rule: &Rule) -> Result<RuleUsage> {
        let now = Timestamp::now().0;
        Ok(self.store.scores.rule_usage(project, &rule.name, Timestamp(now - now % NANOS_PER_DAY)).await?)
    }

    /// With the backfill that is not finished yet.
    async fn progress(&self, project: &Project, rule: &Rule) -> Result<(Progress, Option<Backfill>)> {
        let (progress, backfill) = tokio::try_join!(
            self.store.documents.get::<Progress>(PROGRESS, Some(project), &rule.name),
            self.store.documents.get::<StoredBackfill>(BACKFILLS, Some(project), &rule.name),
        )?;
        let progress = progress.unwrap_or_default();
        Ok((
            progress,
            backfill.map(Backfill::from).filter(|backfill| backfill.requested_at != progress.backfilled),
        ))
    }
}
