//! The server's API, as a run uses it.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use spanledger_evals::{Comparison, DatasetChange, NewRun, NewTrial, Run, RunReport};
use spanledger_model::{Case, Project, TraceId};
use url::Url;

use super::RunArguments;

const ATTEMPTS: u32 = 6;
const SETTLING_TIMEOUT: Duration = Duration::from_secs(600);
/// A trial waits for its judges, with their retries.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct Server {
    client: Client,
    url: Url,
    project: Option<Project>,
    key: Option<String>,
}

#[derive(Deserialize)]
struct Items<T> {
    items: Vec<T>,
}

/// Plain HTTP needs no root certificates, which a bare CI image may lack.
pub fn http_client(url: &Url) -> ClientBuilder {
    let builder = Client::builder().connect_timeout(Duration::from_secs(10));
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }
}

impl Server {
    pub fn new(arguments: &RunArguments) -> anyhow::Result<Self> {
        let RunArguments { url, project, key, .. } = arguments;
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https"),
            "--url must begin with http:// or https://"
        );
        let client = http_client(url).timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { client, url: url.clone(), project: project.clone(), key: key.clone() })
    }

    pub fn page(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        if let Some(project) = &self.project {
            url.query_pairs_mut().append_pair("project", project.as_str());
        }
        url
    }

    pub fn trace_page(&self, trace_id: TraceId) -> String {
        self.page(&["traces", &trace_id.to_string()]).into()
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let request = self.client.request(method, self.page(&[&["api", "v1"], path].concat()));
        self.key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Tries again while the server is restarting or overloaded, so that paid trials are not lost.
    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let mut attempt = 1;
        let response = loop {
            let outcome =
                request.try_clone().context("the request cannot be made. Check the key")?.send().await;
            let is_passing = outcome.as_ref().map_or_else(reqwest::Error::is_connect, |response| {
                response.status() == StatusCode::SERVICE_UNAVAILABLE
            });
            if !is_passing || attempt == ATTEMPTS {
                let advice = || format!("cannot reach Spanledger at {}. Start it, or set --url", self.url);
                break outcome.map_err(reqwest::Error::without_url).with_context(advice)?;
            }
            tokio::time::sleep(Duration::from_millis(200 << attempt)).await;
            attempt += 1;
        };
        let status = response.status();
        if status.is_success() {
            return response
                .json()
                .await
                .with_context(|| format!("{} does not answer as Spanledger does", self.url));
        }
        let body: Value = response.json().await.unwrap_or_default();
        bail!(
            "{}",
            body["error"]["message"]
                .as_str()
                .map_or_else(|| format!("the server answered {status}"), str::to_owned)
        )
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
