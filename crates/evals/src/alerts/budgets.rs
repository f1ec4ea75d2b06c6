//! Budgets for a calendar month. Each threshold that is passed notifies once, in the way that alerts do.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, Money, Project, Timestamp, Zone};
use spanledger_query::spreadsheet::{csv_file, dollars, guarded, headings, number};
use spanledger_query::usage::{groupings, key_term};
use spanledger_store::{Grouping, Selection, UsageKey, UsageReport};
use utoipa::ToSchema;

use super::evaluate::Reading;
use super::stored::StoredBudget;
use super::webhook::Sender;
use super::{Notification, Webhooks};
use crate::definitions::{Definition, Found};
use crate::error::{check_name, require};
use crate::{Evals, Result};

pub(super) const STATES: &str = "budget_states";
/// Those that spend most.
const MAX_KEYS: usize = 1_000;
const MAX_THRESHOLDS: usize = 10;
const MAX_AMOUNT_USD: f64 = 1e9;
/// A whole week, so that every weekday counts once.
const PACE_PERIOD: Duration = Duration::from_hours(7 * 24);
const MIN_PACE_PERIOD: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub name: String,
    /// For each month.
    pub amount_usd: f64,
    pub filter: Filter,
    /// Gives each value of this key the whole amount: `user`, `attr.customer` and so on.
    pub for_each: Option<String>,
    pub time_zone: Zone,
    /// The percentages of the amount at which it notifies.
    pub thresholds: Vec<f64>,
    /// Also notifies when the forecast passes the amount.
    pub alerts_on_forecast: bool,
    /// Names from the server's configuration. With none, all of them are notified.
    pub webhooks: Vec<String>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            name: String::new(),
            amount_usd: 0.0,
            filter: Filter::default(),
            for_each: None,
            time_zone: Zone::default(),
            thresholds: vec![80.0, 100.0],
            alerts_on_forecast: false,
            webhooks: Vec::new(),
        }
    }
}

impl Definition for Budget {
    type Stored = StoredBudget;
    const COLLECTION: &str = "budgets";
    const NOUN: &str = "budget";

    fn name(&self) -> &str {
        &self.name
    }

    fn is_enabled(&self) -> bool {
        true
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct BudgetStatus {
    pub budget: Budget,
    /// It comes from the configuration file, and can be changed only there.
    pub configured: bool,
    /// The present month, in the budget's time zone.
    pub from: Timestamp,
    pub to: Timestamp,
    /// One, or with `for_each` one for each value that has spent something. The largest first.
    pub spending: Vec<Spending>,
    /// More than 1,000 values have spent something.
    pub has_more: bool,
    /// The latest, newest first.
    pub notifications: Vec<Notification>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Spending {
    pub key: Option<String>,
    pub spent_usd: Money,
    /// The calls that `spent_usd` leaves out.
    pub unpriced_calls: u64,
    /// By the month's end, at the pace of the last seven days. Null in the project's first day.
    pub forecast_usd: Option<Money>,
    /// The filter that finds its calls.
    pub q: String,
}

impl Budget {
    pub(crate) fn check(&self, webhooks: &Webhooks) -> Result<()> {
        check_name("a budget", &self.name)?;
        require!(
            self.amount_usd > 0.0 && self.amount_usd <= MAX_AMOUNT_USD,
            "Give the budget an amount in US dollars, above 0 and up to a billion."
        );
        require!(
            self.thresholds.len() <= MAX_THRESHOLDS
                && self.thresholds.iter().all(|percent| (1.0..=1000.0).contains(percent)),
            "Give at most {MAX_THRESHOLDS} thresholds, each a percentage from 1 to 1000. Write 80% as 80."
        );
        self.grouping()?;
        webhooks.check_names(&self.webhooks)
    }

    fn grouping(&self) -> Result<Vec<Grouping>> {
        let groupings = groupings(self.for_each.as_deref().unwrap_or_default());
        require!(
            matches!(groupings.as_deref(), Ok([] | [Grouping::By(_)])),
            "A budget can be for each value of one key, such as `user` or `attr.customer`, and not of a time."
        );
        Ok(groupings?)
    }
}

impl BudgetStatus {
    /// A subject names its month, so that each month starts afresh.
    fn month(&self) -> String {
        self.budget.time_zone.local(self.from).strftime("%Y-%m").to_string()
    }

    fn readings(&self, project: &Project) -> Vec<Reading> {
        let (budget, month) = (&self.budget, self.month());
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs((*project != Project::default()).then(|| ("project", project.as_str())));
        let path = format!("/finance/budget?{}", query.append_pair("name", &budget.name).finish());
        let mut readings = Vec::new();
        for spending in &self.spending {
            let (spent, amount) = (spending.spent_usd.usd(), budget.amount_usd);
            let owner = spending.key.as_ref().map(|key| format!(", {key}")).unwrap_or_default();
            let by = spending.key.as_ref().map(|key| format!(" by {key}")).unwrap_or_default();
            let fact = format!(
                "${spent:.2} is spent{by} in {month}, {:.0}% of the budget of ${amount:.2}",
                spent / amount * 100.0
            );
            let mut read = |what: String, fires, message| {
                let subject = Some(format!("{month}{owner}, {what}"));
                readings.push(Reading { subject, value: Some(spent), fires, message, path: path.clone() });
            };
            let passed =
                budget.thresholds.iter().copied().filter(|percent| spent >= amount * percent / 100.0);
            let highest = passed.reduce(f64::max);
            for percent in &budget.thresholds {
                // Of several that are passed at once, only the highest notifies.
                let is_overtaken = highest.is_some_and(|highest| highest > *percent);
                read(
                    format!("{percent}%"),
                    (!is_overtaken).then_some(highest == Some(*percent)),
                    format!("{fact}."),
                );
            }
            if let Some(forecast) = spending.forecast_usd.filter(|_| budget.alerts_on_forecast) {
                // A forecast wavers, so it notifies once a month and never recovers.
                let fires = (forecast.usd() > amount && spent < amount).then_some(true);
                read(
                    "forecast".into(),
                    fires,
                    format!("{fact}. At this pace, the month costs ${:.2}.", forecast.usd()),
                );
            }
        }
        readings
    }

    pub fn to_csv(statuses: &[Self]) -> Vec<u8> {
        let mut rows = vec![headings(&[
            "budget",
            "month",
            "key",
            "amount_usd",
            "spent_usd",
            "forecast_usd",
            "unpriced_calls",
        ])];
        for status in statuses {
            rows.extend(status.spending.iter().map(|spending| {
                vec![
                    guarded(&status.budget.name).into_owned(),
                    status.budget.time_zone.write(status.from),
                    guarded(spending.key.as_deref().unwrap_or_default()).into_owned(),
                    status.budget.amount_usd.to_string(),
                    dollars(spending.spent_usd),
                    number(spending.forecast_usd.map(dollars)),
                    spending.unpriced_calls.to_string(),
                ]
            }));
        }
        csv_file(rows)
    }
}

impl Evals {
    pub async fn budgets(&self, project: &Project) -> Result<Vec<BudgetStatus>> {
        let mut statuses = Vec::new();
        for found in self.shared.budgets.list(&self.store.documents, Some(project)).await? {
            statuses.push(self.budget_status(found).await?);
        }
        Ok(statuses)
    }

    pub async fn budget(&self, project: &Project, name: &str) -> Result<BudgetStatus> {
        self.budget_status(self.shared.budgets.find(&self.store.documents, project, name).await?).await
    }

    pub async fn put_budget(&self, project: &Project, budget: Budget) -> Result<BudgetStatus> {
        budget.check(&self.shared.webhooks)?;
        self.shared.budgets.put(&self.store.documents, project, &budget).await?;
        self.budget(project, &budget.name).await
    }

    /// Like [`Self::put_budget`], but refuses a name that is taken.
    pub async fn create_budget(&self, project: &Project, budget: Budget) -> Result<BudgetStatus> {
        let is_taken = self.shared.budgets.exists(&self.store.documents, project, &budget.name).await?;
        require!(!is_taken, "There is a budget `{}` already. Choose another name.", budget.name);
        self.put_budget(project, budget).await
    }

    pub async fn delete_budget(&self, project: &Project, name: &str) -> Result<()> {
        self.shared.budgets.delete(&self.store.documents, project, name).await?;
        Ok(self.store.documents.delete(STATES, Some(project), name).await?)
    }

    async fn budget_status(
        &self,
        Found { project, definition: budget, since }: Found<Budget>,
    ) -> Result<BudgetStatus> {
        let (measures, zone, now) = (&self.store.measures, &budget.time_zone, Timestamp::now());
        let ((from, to), grouping) = (zone.month_of(zone.local(now).date()), budget.grouping()?);
        let between = |from, to| Selection {
            project: project.clone(),
            from: Some(from),
            to: Some(to),
            filter: budget.filter.clone(),
        };
        let (month, lately) = (between(from, to), between(now - PACE_PERIOD, now));
        // One more, since the calls without the key are no value of it.
        let (month, lately, activity) = tokio::try_join!(
            measures.usage(&month, &grouping, zone, MAX_KEYS + 1),
            measures.usage(&lately, &grouping, zone, 10 * MAX_KEYS),
            measures.activity(&project)
        )?;
        let recorded_for =
            activity.map_or(Duration::ZERO, |activity| now.since(activity.first)).min(PACE_PERIOD);
        let periods_left =
            (recorded_for >= MIN_PACE_PERIOD).then(|| to.since(now).div_duration_f64(recorded_for));
        let lately: std::collections::HashMap<_, _> = by_key(&lately, &grouping).into_iter().collect();
        let spending = by_key(&month, &grouping).into_iter().map(|(key, totals)| {
            let pace = lately.get(&key).map_or(0.0, |lately| lately.cost.usd());
            let term =
                grouping.first().map(|grouping| key_term(grouping, key.as_deref())).unwrap_or_default();
            Spending {
                spent_usd: totals.cost,
                unpriced_calls: totals.unpriced_calls,
                forecast_usd: periods_left.map(|periods| totals.cost + Money::from_usd(pace * periods)),
                q: budget.filter.and(&term),
                key,
            }
        });
        let state = self.state_of(STATES, &project, &budget.name).await?;
        Ok(BudgetStatus {
            spending: spending.collect(),
            has_more: month.remainder.is_some(),
            configured: since.is_none(),
            notifications: state.notifications.into_iter().rev().collect(),
            budget,
            from,
            to,
        })
    }

    pub(crate) async fn run_budget(&self, found: Found<Budget>) -> Result<()> {
        let project = &found.project.clone();
        let status = self.budget_status(found).await?;
        let (budget, month) = (&status.budget, status.month());
        let stored = self.state_of(STATES, project, &budget.name).await?;
        let mut state = stored.clone();
        state
            .firing
            .retain(|firing| firing.subject.as_ref().is_some_and(|subject| subject.starts_with(&month)));
        let deliveries = self.shared.webhooks.deliveries(&budget.webhooks);
        state.advance(status.readings(project), "The budget was changed.", &deliveries);
        let sender = Sender { project, name: &budget.name, metric: "budget".into() };
        self.store_and_deliver(STATES, &sender, &stored, &mut state).await
    }
}

/// A subject is a month, a key if there is one, and a threshold.
pub(super) fn key_in(subject: &str) -> Option<&str> {
    Some(subject.split_once(", ")?.1.rsplit_once(", ")?.0)
}

fn by_key(report: &UsageReport, grouping: &[Grouping]) -> Vec<(Option<String>, spanledger_model::Totals)> {
    if grouping.is_empty() {
        return vec![(None, report.totals)];
    }
    let with_value = report.rows.iter().filter_map(|row| match &row.keys[..] {
        [UsageKey::Value(value)] => Some((Some(value.clone()), row.totals)),
        _ => None,
    });
    with_value.collect()
}
