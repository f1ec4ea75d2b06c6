//! The server's API, as a run uses it.

use std::time::{Duration, Instant};

use anyhow::Context;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::Value;
use spanledger_evals::{Comparison, DatasetChange, NewRun, NewTrial, Run, RunReport};
use spanledger_model::{Case, TraceId};

use crate::api_client::{ApiClient, Items};

const SETTLING_TIMEOUT: Duration = Duration::from_secs(600);

impl ApiClient {
    pub fn trace_page(&self, trace_id: TraceId) -> String {
        self.page(&["traces", &trace_id.to_string()]).into()
    }

    pub async fn import(&self, dataset: &str, file: Vec<u8>) -> anyhow::Result<DatasetChange> {
        self.send(
            self.request(Method::POST, &["datasets", dataset, "import"])
                .query(&[("replace", true)])
                .body(file),
        )
        .await
    }

    pub async fn baseline(&self, dataset: &str, wanted: &str) -> anyhow::Result<Run> {
        let runs: Items<Run> =
            self.send(self.request(Method::GET, &["evals", "runs"]).query(&[("dataset", dataset)])).await?;
        let is_wanted =
            |run: &Run| run.summary.is_some() && [run.id.as_str(), &run.name, "latest"].contains(&wanted);
        runs.items.into_iter().find(is_wanted).with_context(|| {
            format!("dataset `{dataset}` has no finished run `{wanted}`. Make one first, with --name and without --baseline")
        })
    }

    pub async fn start(&self, run: &NewRun) -> anyhow::Result<Run> {
        self.send(self.request(Method::POST, &["evals", "runs"]).json(run)).await
    }

    pub async fn cases(&self, run: &Run) -> anyhow::Result<Vec<Case>> {
        let request = self.request(Method::GET, &["datasets", &run.dataset, "cases"]);
        Ok(self.send::<Items<Case>>(request.query(&[("version", run.dataset_version)])).await?.items)
    }

    pub async fn wait_until_settled(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        while self.send::<Value>(self.request(Method::GET, &["status"])).await?["settled"] != true {
            anyhow::ensure!(
                began.elapsed() < SETTLING_TIMEOUT,
                "the server is more than ten minutes behind with its traces"
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    pub async fn add_trial(&self, run: &Run, trial: &NewTrial) -> anyhow::Result<()> {
        self.send::<IgnoredAny>(self.request(Method::POST, &["evals", "runs", &run.id, "trials"]).json(trial))
            .await
            .map(drop)
    }

    pub async fn finish(&self, run: &Run) -> anyhow::Result<RunReport> {
        self.send(self.request(Method::POST, &["evals", "runs", &run.id, "finish"])).await
    }

    pub async fn compare(&self, run: &Run, baseline: &Run) -> anyhow::Result<Comparison> {
        self.send(self.request(Method::GET, &["evals", "runs", &run.id, "compare", &baseline.id])).await
    }
}
