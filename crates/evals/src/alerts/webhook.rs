//! Sends notifications in the form that Slack's incoming webhooks take. Each webhook gets them in order.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spanledger_model::{Project, Timestamp};
use utoipa::ToSchema;

use super::Notification;
use crate::error::require;
use crate::text::listed;
use crate::{EvalError, Result, http};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(600);
const TRIED_FOR: Duration = Duration::from_secs(86_400);

/// `[alerts.webhooks.NAME]`. It has no `Debug`, because such an address is a secret.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebhookConfig {
    pub url: Option<String>,
    pub url_env: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Delivery {
    pub webhook: String,
    pub attempts: u32,
    pub delivered_at: Option<Timestamp>,
    /// Null once it is delivered or given up.
    pub next_attempt_at: Option<Timestamp>,
    pub error: Option<String>,
}

/// The alert or budget that a notification comes from.
pub(super) struct Sender<'a> {
    pub project: &'a Project,
    pub name: &'a str,
    pub metric: String,
}

pub(crate) struct Webhooks {
    urls: BTreeMap<String, String>,
    base_url: String,
}

impl Webhooks {
    pub fn new(configs: BTreeMap<String, WebhookConfig>, base_url: &str) -> Result<Self> {
        require!(base_url.starts_with("http"), "`base_url` in [alerts] must begin with http:// or https://.");
        let read = |(name, config): (String, WebhookConfig)| {
            let place = format!("[alerts.webhooks.{name}]");
            let url = config.url_env.and_then(|variable| std::env::var(variable).ok()).or(config.url);
            let url = url.ok_or_else(|| {
                EvalError::Invalid(format!("Set `url` in {place}, or the variable that `url_env` names."))
            })?;
            http::check_url(&place, &url).map(|()| (name, url))
        };
        Ok(Self {
            urls: configs.into_iter().map(read).collect::<Result<_>>()?,
            base_url: base_url.trim_end_matches('/').to_owned(),
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.urls.keys().cloned().collect()
    }

    pub(super) fn check_names(&self, names: &[String]) -> Result<()> {
        for name in names {
            let known = listed(self.urls.keys());
            require!(
                self.urls.contains_key(name),
                "The server's configuration has no webhook `{name}`. It has: {known}."
            );
        }
        Ok(())
    }

    pub(super) fn deliveries(&self, chosen: &[String]) -> Vec<Delivery> {
        let names = self.urls.keys().filter(|name| chosen.is_empty() || chosen.contains(name));
        names
            .map(|name| Delivery {
                webhook: name.clone(),
                next_attempt_at: Some(Timestamp::MIN),
                ..Delivery::default()
            })
            .collect()
    }

    /// Makes one attempt, and returns whether any was due.
    pub(super) async fn deliver_next(&self, sender: &Sender<'_>, notifications: &mut [Notification]) -> bool {
        let (now, mut busy) = (Timestamp::now(), HashSet::new());
        for notification in notifications {
            let is_due = |delivery: &Delivery| {
                delivery
                    .next_attempt_at
                    .is_some_and(|time| busy.insert(delivery.webhook.clone()) && time <= now)
            };
            let Some(index) = notification.deliveries.iter().position(is_due) else { continue };
            let (body, deadline) = (self.payload(sender, notification), notification.time + TRIED_FOR);
            self.attempt(&mut notification.deliveries[index], &body, deadline).await;
            return true;
        }
        false
    }

    async fn attempt(&self, delivery: &mut Delivery, body: &Value, deadline: Timestamp) {
        (delivery.attempts, delivery.next_attempt_at) = (delivery.attempts + 1, None);
        let Some(url) = self.urls.get(&delivery.webhook) else {
            delivery.error = Some("The webhook is no longer in the configuration.".into());
            return;
        };
        let Err(failure) = async { http::send(http::post(url, TIMEOUT)?.json(body)).await }.await else {
            (delivery.delivered_at, delivery.error) = (Some(Timestamp::now()), None);
            return;
        };
        tracing::warn!(webhook = delivery.webhook, cause = failure.cause, "a notification was not delivered");
        let next = Timestamp::now() + failure.pause(delivery.attempts, MAX_BACKOFF);
        delivery.next_attempt_at = (failure.is_transient && next < deadline).then_some(next);
        delivery.error = Some(format!("The webhook {}.", failure.cause));
    }

    fn payload(&self, sender: &Sender<'_>, notification: &Notification) -> Value {
        let Sender { project, name, metric } = sender;
        // Session and user ids are traced text, and Slack reads `<!channel>` as a command.
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let url = format!("{}{}", self.base_url, notification.path);
        let (status, word) =
            if notification.firing { ("firing", "Firing") } else { ("resolved", "Recovered") };
        let subject = notification.subject.as_ref().map(|subject| format!(", {subject}")).unwrap_or_default();
        let words = escaped(&format!("{word}: {} ({project}{subject})\n{}", name, notification.message));
        json!({
            "text": format!("{words}\n<{}|See the evidence>", escaped(&url)),
            "id": notification.id,
            "status": status,
            "project": project,
            "alert": name,
            "metric": metric,
            "subject": notification.subject,
            "value": notification.value,
            "time": notification.time,
            "url": url,
        })
    }
}
