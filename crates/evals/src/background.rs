//! The leader's work. Each rule and each alert has a task of its own, so a slow judge or webhook holds up no other.

use std::collections::HashMap;
use std::time::Duration;

use spanledger_model::Project;
use spanledger_store::Leadership;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::definitions::{Definition, Found};
use crate::{Evals, Result};

/// A budget reads a whole month.
const ALERT_ROUNDS_PER_BUDGET_ROUND: u32 = 4;

/// Whether this server should go on with the work.
#[derive(Clone)]
pub(crate) struct Duty {
    leadership: Leadership,
    stop: CancellationToken,
}

impl Duty {
    pub fn holds(&self) -> bool {
        self.leadership.is_leader() && !self.stop.is_cancelled()
    }

    /// Waits until the next round that is this server's. Returns false when it is time to stop.
    async fn next_round(&self, interval: Duration) -> bool {
        while self.stop.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
            if self.holds() {
                return true;
            }
        }
        false
    }
}

impl Evals {
    /// Runs rules and alerts until `stop`, and then lets the grading that is under way end.
    pub async fn run(self, leadership: Leadership, stop: CancellationToken) {
        let duty = Duty { leadership, stop };
        let shared = &self.shared;
        let rules = self.keep_running(
            || shared.rules.list(&self.store.documents, None),
            shared.rule_interval,
            &duty,
            |evals, mut rule, duty| async move {
                while evals.run_rule(&rule, &duty).await? && duty.holds() {
                    rule = evals
                        .shared
                        .rules
                        .find(&evals.store.documents, &rule.project, &rule.definition.name)
                        .await?;
                }
                Ok(())
            },
        );
        let alerts = self.keep_running(
            || self.alerts_to_run(),
            shared.alert_interval,
            &duty,
            |evals, alert, _| async move { evals.run_alert(&alert).await },
        );
        let budgets = self.keep_running(
            || shared.budgets.list(&self.store.documents, None),
            shared.alert_interval * ALERT_ROUNDS_PER_BUDGET_ROUND,
            &duty,
            |evals, budget, _| async move { evals.run_budget(budget).await },
        );
        let early_scores = async {
            while duty.next_round(shared.rule_interval).await {
                if let Err(error) = self.place_early_scores().await {
                    tracing::warn!(%error, "cannot match scores with their traces");
                }
            }
        };
        tokio::join!(rules, alerts, budgets, early_scores);
    }

    async fn keep_running<
        T: Definition,
        Listed: Future<Output = Result<Vec<Found<T>>>>,
        Turn: Future<Output = Result<()>> + Send + 'static,
    >(
        &self,
        list: impl Fn() -> Listed,
        interval: Duration,
        duty: &Duty,
        turn: impl Fn(Evals, Found<T>, Duty) -> Turn,
    ) {
        let mut running: HashMap<(Project, String), JoinHandle<()>> = HashMap::new();
        while duty.next_round(interval).await {
            running.retain(|_, task| !task.is_finished());
            for found in list()
                .await
                .inspect_err(|error| tracing::warn!(%error, "cannot list {}s", T::NOUN))
                .unwrap_or_default()
            {
                let (project, name) = (found.project.clone(), found.definition.name().to_owned());
                running.entry((project.clone(), name.clone())).or_insert_with(|| {
                    let turn = turn(self.clone(), found, duty.clone());
                    tokio::spawn(async move {
                        if let Err(error) = turn.await {
                            tracing::warn!(%error, %project, name, "a {} could not run, and will be tried again", T::NOUN);
                        }
                    })
                });
            }
        }
        futures_util::future::join_all(running.into_values()).await;
    }
}
