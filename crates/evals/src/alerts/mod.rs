//! Alerts watch a figure over a sliding window.
//!
//! What is firing and what is still to be sent are one document, written before anything is sent. So a restart or a
//! new leader neither repeats a change of state nor loses its notification.

mod budgets;
mod check;
mod erasure;
mod evaluate;
mod scores;
mod stored;
mod webhook;

pub use budgets::{Budget, BudgetStatus, Spending};
pub use check::Mistake;
use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, FindingKind, Project, Timestamp};
use utoipa::ToSchema;
pub(crate) use webhook::Webhooks;
pub use webhook::{Delivery, WebhookConfig};

use self::evaluate::Reading;
use self::stored::{StoredAlert, StoredState};
use self::webhook::Sender;
use crate::definitions::{Definition, Found};
use crate::error::require;
use crate::{Evals, Result};

const STATES: &str = "alert_states";
const NOTIFICATIONS_KEPT: usize = 50;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertMetric {
    /// The mean of the score that `score` names, or the share that has `label`.
    Score,
    /// In US dollars.
    #[default]
    Cost,
    /// Errors for each model or tool call.
    ErrorRate,
    /// The 95th percentile of calls, in milliseconds.
    Latency,
    CacheHitRate,
    /// Of each session on its own, as are the next three.
    SessionCost,
    SessionCalls,
    UserCost,
    UserCalls,
    /// How many there are of the kind that `finding` names, or of any kind.
    Findings,
    /// Fires when no span arrives for a whole window.
    Silence,
}

impl AlertMetric {
    fn is_for_each(self) -> bool {
        matches!(self, Self::SessionCost | Self::SessionCalls | Self::UserCost | Self::UserCalls)
    }
}

/// It fires while the figure is beyond any of its thresholds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alert {
    pub name: String,
    pub metric: AlertMetric,
    pub score: Option<String>,
    /// Watches the share of the scores that have this label, from 0 to 1. `pass` and `fail` work for any type.
    pub label: Option<String>,
    /// Only the scores of this rule.
    pub rule: Option<String>,
    pub finding: Option<FindingKind>,
    pub filter: Filter,
    pub window_seconds: u32,
    pub above: Option<f64>,
    pub below: Option<f64>,
    /// Relative to the previous window: 0.5 means a rise of 50%.
    pub rises_by: Option<f64>,
    pub falls_by: Option<f64>,
    /// A mean, rate or percentile of fewer scores or calls changes nothing.
    pub min_samples: u64,
    /// Names from the server's configuration. With none, all of them are notified.
    pub webhooks: Vec<String>,
    pub enabled: bool,
}

impl Default for Alert {
    fn default() -> Self {
        Self {
            name: String::new(),
            metric: AlertMetric::default(),
            score: None,
            label: None,
            rule: None,
            finding: None,
            filter: Filter::default(),
            window_seconds: 900,
            above: None,
            below: None,
            rises_by: None,
            falls_by: None,
            min_samples: 1,
            webhooks: Vec::new(),
            enabled: true,
        }
    }
}

impl Definition for Alert {
    type Stored = StoredAlert;
    const COLLECTION: &str = "alerts";
    const NOUN: &str = "alert";

    fn name(&self) -> &str {
        &self.name
    }

    fn is_enabled(&self) -> bool {
        self.enabled
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Firing {
    /// The session or user, for a metric of each.
    pub subject: Option<String>,
    pub since: Timestamp,
    pub message: String,
    /// The page with the evidence, as a path on this server.
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Notification {
    /// The same in every attempt to deliver it.
    pub id: String,
    pub time: Timestamp,
    /// False for a recovery.
    pub firing: bool,
    pub subject: Option<String>,
    pub value: Option<f64>,
    pub message: String,
    pub path: String,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    /// That of the alert when it last fired, for the recovery that its deletion sends.
    metric: Option<AlertMetric>,
    firing: Vec<Firing>,
    /// Oldest first.
    notifications: Vec<Notification>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AlertStatus {
    pub alert: Alert,
    /// It comes from the configuration file, and can be changed only there.
    pub configured: bool,
    /// The figure as it is now, in a sentence.
    pub reading: String,
    /// Why it may never fire, such as a score that does not exist.
    pub warning: Option<String>,
    pub firing: Vec<Firing>,
    /// The latest, newest first.
    pub notifications: Vec<Notification>,
}

impl Evals {
    pub fn webhook_names(&self) -> Vec<String> {
        self.shared.webhooks.names()
    }

    pub async fn alerts(&self, project: &Project) -> Result<Vec<AlertStatus>> {
        let mut statuses = Vec::new();
        for found in self.shared.alerts.list(&self.store.documents, Some(project)).await? {
            statuses.push(self.alert_status(found).await?);
        }
        Ok(statuses)
    }

    pub async fn alert(&self, project: &Project, name: &str) -> Result<AlertStatus> {
        self.alert_status(self.shared.alerts.find(&self.store.documents, project, name).await?).await
    }

    pub async fn put_alert(&self, project: &Project, alert: Alert) -> Result<AlertStatus> {
        alert.check(&self.shared.webhooks)?;
        self.shared.alerts.put(&self.store.documents, project, &alert).await?;
        self.alert(project, &alert.name).await
    }

    /// Like [`Self::put_alert`], but refuses a name that is taken.
    pub async fn create_alert(&self, project: &Project, alert: Alert) -> Result<AlertStatus> {
        let is_taken = self.shared.alerts.exists(&self.store.documents, project, &alert.name).await?;
        require!(!is_taken, "There is an alert `{}` already. Choose another name.", alert.name);
        self.put_alert(project, alert).await
    }

    /// The leader sends the recovery of what is firing, and then deletes the state.
    pub async fn delete_alert(&self, project: &Project, name: &str) -> Result<()> {
        self.shared.alerts.delete(&self.store.documents, project, name).await
    }

    /// The alerts of all projects. One that is gone but has left a state is there too, as if paused.
    pub(crate) async fn alerts_to_run(&self) -> Result<Vec<Found<Alert>>> {
        let mut alerts = self.shared.alerts.list(&self.store.documents, None).await?;
        for document in self.store.documents.list_of_all_projects::<StoredState>(STATES).await? {
            let (name, state) = (document.key, State::from(document.value));
            let Some(project) = document.project else { continue };
            if alerts.iter().any(|found| found.project == project && found.definition.name == name) {
                continue;
            }
            let told =
                state.notifications.last().into_iter().flat_map(|notification| &notification.deliveries);
            let webhooks = told.map(|delivery| delivery.webhook.clone()).collect();
            let definition = Alert {
                name,
                metric: state.metric.unwrap_or_default(),
                webhooks,
                enabled: false,
                ..Alert::default()
            };
            alerts.push(Found { project, definition, since: None });
        }
        Ok(alerts)
    }

    async fn alert_status(&self, found: Found<Alert>) -> Result<AlertStatus> {
        let (state, readings, warning) = tokio::try_join!(
            self.alert_state(&found),
            self.read_alert(&found),
            self.score_warning(&found.project, &found.definition)
        )?;
        Ok(AlertStatus {
            warning: warning.or(found.definition.limit_warning()),
            reading: readings
                .into_iter()
                .next()
                .map_or_else(|| "Nothing is in the window.".into(), |reading| reading.message),
            alert: found.definition,
            configured: found.since.is_none(),
            firing: state.firing,
            notifications: state.notifications.into_iter().rev().collect(),
        })
    }

    async fn alert_state(&self, found: &Found<Alert>) -> Result<State> {
        self.state_of(STATES, &found.project, &found.definition.name).await
    }

    async fn state_of(&self, collection: &str, project: &Project, name: &str) -> Result<State> {
        let stored: Option<StoredState> = self.store.documents.get(collection, Some(project), name).await?;
        Ok(stored.map(State::from).unwrap_or_default())
    }

    async fn store_and_deliver(
        &self,
        collection: &str,
        sender: &Sender<'_>,
        stored: &State,
        state: &mut State,
    ) -> Result<()> {
        let mut stored = stored.clone();
        loop {
            if *state != stored {
                let _lock = self.lock_states(sender.project).await?;
                // An erasure has changed it meanwhile, and must not be undone. The next round starts from that.
                if self.state_of(collection, sender.project, sender.name).await? != stored {
                    return Ok(());
                }
                stored = state.clone();
                let document = StoredState::from(stored.clone());
                self.store.documents.put(collection, Some(sender.project), sender.name, &document).await?;
            }
            if !self.shared.webhooks.deliver_next(sender, &mut state.notifications).await {
                return Ok(());
            }
        }
    }

    async fn lock_states(&self, project: &Project) -> Result<spanledger_store::Lock> {
        Ok(self.store.locks.lock(project, &[STATES.to_owned()]).await?)
    }

    pub(crate) async fn run_alert(&self, found: &Found<Alert>) -> Result<()> {
        let Found { project, definition: alert, .. } = found;
        let stored = self.alert_state(found).await?;
        let mut state = stored.clone();
        let readings = if alert.enabled { self.read_alert(found).await? } else { Vec::new() };
        let is_deleted =
            !alert.enabled && !self.shared.alerts.exists(&self.store.documents, project, &alert.name).await?;
        let gone = match (alert.enabled, is_deleted) {
            (true, _) => "It is back within the limit.",
            (false, false) => "The alert was paused.",
            (false, true) => "The alert was deleted.",
        };
        state.advance(readings, gone, &self.shared.webhooks.deliveries(&alert.webhooks));
        if !state.firing.is_empty() {
            state.metric = Some(alert.metric);
        }
        let sender = Sender { project, name: &alert.name, metric: alert.metric.to_string() };
        self.store_and_deliver(STATES, &sender, &stored, &mut state).await?;
        if is_deleted && state.notifications.iter().all(Notification::is_done) {
            self.store.documents.delete(STATES, Some(project), &alert.name).await?;
        }
        Ok(())
    }
}

impl Notification {
    fn is_done(&self) -> bool {
        self.deliveries.iter().all(|delivery| delivery.next_attempt_at.is_none())
    }
}

impl State {
    /// `gone` is the message for something firing that has no reading any more.
    fn advance(&mut self, readings: Vec<Reading>, gone: &str, deliveries: &[Delivery]) {
        let time = Timestamp::now();
        let mut notify = |firing: bool, Firing { subject, message, path, .. }: Firing, value: Option<f64>| {
            let id = format!("{:016x}", fastrand::u64(..));
            self.notifications.push(Notification {
                id,
                time,
                firing,
                subject,
                value,
                message,
                path,
                deliveries: deliveries.to_vec(),
            });
        };
        for earlier in std::mem::take(&mut self.firing) {
            match readings.iter().find(|reading| reading.subject == earlier.subject) {
                Some(reading) if reading.fires != Some(false) => self.firing.push(earlier),
                Some(reading) => {
                    notify(false, Firing { message: reading.message.clone(), ..earlier }, reading.value)
                }
                None => notify(false, Firing { message: gone.to_owned(), ..earlier }, None),
            }
        }
        for Reading { subject, value, fires, message, path } in readings {
            if fires == Some(true) && self.firing.iter().all(|firing| firing.subject != subject) {
                let firing = Firing { subject, since: time, message, path };
                self.firing.push(firing.clone());
                notify(true, firing, value);
            }
        }
        let surplus = self.notifications.len().saturating_sub(NOTIFICATIONS_KEPT);
        let dropped =
            self.notifications[..surplus].iter().take_while(|notification| notification.is_done()).count();
        self.notifications.drain(..dropped);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_subject_is_told_of_once_on_firing_and_once_on_recovery() {
        let reading =
            |subject: &str, fires| Reading { subject: Some(subject.into()), fires, ..Reading::default() };
        let mut state = State::default();
        for readings in [
            vec![reading("a", Some(true)), reading("b", None)],
            vec![reading("a", Some(true)), reading("b", Some(true))],
            vec![reading("a", None), reading("b", Some(false))],
            vec![],
            vec![],
        ] {
            state.advance(readings, "gone", &[]);
        }
        let told: Vec<_> =
            state.notifications.iter().map(|told| (told.subject.as_deref().unwrap(), told.firing)).collect();
        assert_eq!(told, [("a", true), ("b", true), ("b", false), ("a", false)]);
    }
}
