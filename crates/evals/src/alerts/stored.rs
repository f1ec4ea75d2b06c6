//! Alerts and budgets as stored, apart from the types that the API sends. A field may be added as an `Option`, but never renamed.

use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, FindingKind, Timestamp, Zone};

use super::{Alert, AlertMetric, Budget, Delivery, Firing, Notification, State};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredAlert {
    name: String,
    metric: AlertMetric,
    score: Option<String>,
    label: Option<String>,
    rule: Option<String>,
    finding: Option<FindingKind>,
    filter: Filter,
    window_seconds: u32,
    above: Option<f64>,
    below: Option<f64>,
    rises_by: Option<f64>,
    falls_by: Option<f64>,
    min_samples: u64,
    webhooks: Vec<String>,
    enabled: bool,
}

impl From<Alert> for StoredAlert {
    fn from(alert: Alert) -> Self {
        Self {
            name: alert.name,
            metric: alert.metric,
            score: alert.score,
            label: alert.label,
            rule: alert.rule,
            finding: alert.finding,
            filter: alert.filter,
            window_seconds: alert.window_seconds,
            above: alert.above,
            below: alert.below,
            rises_by: alert.rises_by,
            falls_by: alert.falls_by,
            min_samples: alert.min_samples,
            webhooks: alert.webhooks,
            enabled: alert.enabled,
        }
    }
}

impl From<StoredAlert> for Alert {
    fn from(stored: StoredAlert) -> Self {
        Self {
            name: stored.name,
            metric: stored.metric,
            score: stored.score,
            label: stored.label,
            rule: stored.rule,
            finding: stored.finding,
            filter: stored.filter,
            window_seconds: stored.window_seconds,
            above: stored.above,
            below: stored.below,
            rises_by: stored.rises_by,
            falls_by: stored.falls_by,
            min_samples: stored.min_samples,
            webhooks: stored.webhooks,
            enabled: stored.enabled,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredBudget {
    name: String,
    amount_usd: f64,
    filter: Filter,
    for_each: Option<String>,
    time_zone: Zone,
    thresholds: Vec<f64>,
    alerts_on_forecast: bool,
    webhooks: Vec<String>,
}

impl From<Budget> for StoredBudget {
    fn from(budget: Budget) -> Self {
        let Budget {
            name,
            amount_usd,
            filter,
            for_each,
            time_zone,
            thresholds,
            alerts_on_forecast,
            webhooks,
        } = budget;
        Self { name, amount_usd, filter, for_each, time_zone, thresholds, alerts_on_forecast, webhooks }
    }
}

impl From<StoredBudget> for Budget {
    fn from(stored: StoredBudget) -> Self {
        let StoredBudget {
            name,
            amount_usd,
            filter,
            for_each,
            time_zone,
            thresholds,
            alerts_on_forecast,
            webhooks,
        } = stored;
        Self { name, amount_usd, filter, for_each, time_zone, thresholds, alerts_on_forecast, webhooks }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredState {
    metric: Option<AlertMetric>,
    firing: Vec<StoredFiring>,
    notifications: Vec<StoredNotification>,
}

impl From<State> for StoredState {
    fn from(state: State) -> Self {
        Self {
            metric: state.metric,
            firing: state.firing.into_iter().map(Into::into).collect(),
            notifications: state.notifications.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<StoredState> for State {
    fn from(stored: StoredState) -> Self {
        Self {
            metric: stored.metric,
            firing: stored.firing.into_iter().map(Into::into).collect(),
            notifications: stored.notifications.into_iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredFiring {
    subject: Option<String>,
    since: Timestamp,
    message: String,
    path: String,
}

impl From<Firing> for StoredFiring {
    fn from(firing: Firing) -> Self {
        Self { subject: firing.subject, since: firing.since, message: firing.message, path: firing.path }
    }
}

impl From<StoredFiring> for Firing {
    fn from(stored: StoredFiring) -> Self {
        Self { subject: stored.subject, since: stored.since, message: stored.message, path: stored.path }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredNotification {
    id: String,
    time: Timestamp,
    firing: bool,
    subject: Option<String>,
    value: Option<f64>,
    message: String,
    path: String,
    deliveries: Vec<StoredDelivery>,
}

impl From<Notification> for StoredNotification {
    fn from(notification: Notification) -> Self {
        Self {
            id: notification.id,
            time: notification.time,
            firing: notification.firing,
            subject: notification.subject,
            value: notification.value,
            message: notification.message,
            path: notification.path,
            deliveries: notification.deliveries.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<StoredNotification> for Notification {
    fn from(stored: StoredNotification) -> Self {
        Self {
            id: stored.id,
            time: stored.time,
            firing: stored.firing,
            subject: stored.subject,
            value: stored.value,
            message: stored.message,
            path: stored.path,
            deliveries: stored.deliveries.into_iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredDelivery {
    webhook: String,
    attempts: u32,
    delivered_at: Option<Timestamp>,
    next_attempt_at: Option<Timestamp>,
    error: Option<String>,
}

impl From<Delivery> for StoredDelivery {
    fn from(delivery: Delivery) -> Self {
        Self {
            webhook: delivery.webhook,
            attempts: delivery.attempts,
            delivered_at: delivery.delivered_at,
            next_attempt_at: delivery.next_attempt_at,
            error: delivery.error,
        }
    }
}

impl From<StoredDelivery> for Delivery {
    fn from(stored: StoredDelivery) -> Self {
        Self {
            webhook: stored.webhook,
            attempts: stored.attempts,
            delivered_at: stored.delivered_at,
            next_attempt_at: stored.next_attempt_at,
            error: stored.error,
        }
    }
}
