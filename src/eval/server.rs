//! The server's API, as a run uses it.

use std::time::{Duration, Instant};

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::Value;
use spanledger_evals::{Baseline, Comparison, DatasetChange, FinishRun, NewRun, NewTrial, Run, RunReport};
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

    pub async fn baseline(&self, dataset: &str, wanted: &str) -> anyhow::Result<Baseline> {
        self.send(
            self.request(Method::GET, &["evals", "baseline"]).query(&[("dataset", dataset), ("run", wanted)]),
        )
        .await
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

    pub async fn mark_trial(&self, run: &Run, trial: &NewTrial) -> anyhow::Result<()> {
        self.answer(self.request(Method::POST, &["evals", "runs", &run.id, "traces"]).json(trial))
            .await
            .map(drop)
    }

    /// As the server wrote it.
    pub async fn grader_input(&self, run: &Run, trial: &NewTrial) -> anyhow::Result<String> {
        let request = self.request(Method::POST, &["evals", "runs", &run.id, "grader-input"]).json(trial);
        Ok(self.answer(request).await?.text().await?)
    }

    pub async fn finish(&self, run: &Run, finish: &FinishRun) -> anyhow::Result<RunReport> {
        self.send(self.request(Method::POST, &["evals", "runs", &run.id, "finish"]).json(finish)).await
    }

    pub async fn delete(&self, run: &Run) -> anyhow::Result<()> {
        self.answer(self.request(Method::DELETE, &["evals", "runs", &run.id])).await.map(drop)
    }

    pub async fn compare(&self, run: &Run, baseline: &Run) -> anyhow::Result<Comparison> {
        self.send(self.request(Method::GET, &["evals", "runs", &run.id, "compare", &baseline.id])).await
    }
}
