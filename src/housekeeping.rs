//! Applies retention, finishes erasures that a crash cut short, rolls the ledger up, and empties the queue of
//! finished changes.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use serde::Deserialize;
use spanledger_api::AppState;
use spanledger_model::Project;
use spanledger_store::{ChangeQueue, Leadership, Retention, Store};
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_secs(3600);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
const ROLL_UP_INTERVAL: Duration = Duration::from_secs(5);
const PURGE_INTERVAL: Duration = Duration::from_secs(300);
const LEADERSHIP_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionConfig {
    days: Option<NonZeroU16>,
    content_days: Option<NonZeroU16>,
    /// A project that is listed takes nothing from the two keys above.
    projects: BTreeMap<Project, ProjectRetention>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProjectRetention {
    days: Option<NonZeroU16>,
    content_days: Option<NonZeroU16>,
}

impl RetentionConfig {
    fn of(&self, project: &Project) -> Retention {
        let general = ProjectRetention { days: self.days, content_days: self.content_days };
        let kept = self.projects.get(project).unwrap_or(&general);
        Retention {
            days: kept.days.map(NonZeroU16::get),
            content_days: kept.content_days.map(NonZeroU16::get),
        }
    }

    /// `None` where some project keeps its spans for ever.
    fn longest_days(&self) -> Option<u16> {
        let mut all = self.projects.values().map(|project| project.days);
        all.try_fold(self.days?, |longest, days| Some(longest.max(days?))).map(NonZeroU16::get)
    }

    fn is_off(&self) -> bool {
        self.days.is_none() && self.content_days.is_none() && self.projects.is_empty()
    }
}

pub async fn run(state: AppState, store: Store, retention: RetentionConfig, leadership: Leadership) {
    loop {
        if !leadership.is_leader() {
            sleep(LEADERSHIP_POLL).await;
            continue;
        }
        match tidy(&state, &store, &retention).await {
            Ok(()) => sleep(INTERVAL).await,
            Err(error) => {
                tracing::warn!(%error, "removing old or erased data failed; trying again");
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

/// Keeps the roll-ups up to date. Answers are the same without them, only slower.
pub async fn roll_up(store: Store, leadership: Leadership) {
    loop {
        let rolled = match leadership.tenure() {
            Some(tenure) => store.measures.roll_up_some_periods(tenure.share).await,
            None => Ok(false),
        };
        match rolled {
            Ok(true) => {}
            Ok(false) => sleep(ROLL_UP_INTERVAL).await,
            Err(error) => {
                tracing::warn!(%error, "rolling up failed; trying again");
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

async fn tidy(state: &AppState, store: &Store, retention: &RetentionConfig) -> anyhow::Result<()> {
    spanledger_api::finish_interrupted_erasures(state).await?;
    if retention.is_off() {
        return Ok(());
    }
    Ok(store.removal.apply_retention(|project| retention.of(project), retention.longest_days()).await?)
}

pub async fn purge_changes(changes: ChangeQueue, leadership: Leadership) {
    loop {
        sleep(PURGE_INTERVAL).await;
        if leadership.is_leader()
            && let Err(error) = changes.purge().await
        {
            tracing::warn!(%error, "removing finished changes failed; trying again later");
        }
    }
}
