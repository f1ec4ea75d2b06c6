//! A running server's API, as commands use it.

use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use spanledger_model::Project;
use url::Url;

const ATTEMPTS: u32 = 6;
/// A trial waits for its judges, with their retries.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct ApiClient {
    client: Client,
    url: Url,
    project: Option<Project>,
    key: Option<String>,
}

#[derive(Deserialize)]
pub struct Items<T> {
    pub items: Vec<T>,
}

/// The server answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    /// `None` for any other failure.
    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<Self>().map(|refusal| refusal.status)
    }

    /// Whether it is about one request's content, so that others may still go through.
    pub fn is_of_content(error: &anyhow::Error) -> bool {
        Self::status_of(error).is_some_and(|status| matches!(status.as_u16(), 400 | 404 | 409 | 413 | 422))
    }
}

/// Plain HTTP needs no root certificates, which a bare CI image may lack.
pub fn http_client(url: &Url) -> ClientBuilder {
    let builder = Client::builder().connect_timeout(Duration::from_secs(10));
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }
}

impl ApiClient {
    pub fn new(url: &Url, project: Option<Project>, key: Option<String>) -> anyhow::Result<Self> {
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https"),
            "--url must begin with http:// or https://"
        );
        Ok(Self {
            client: http_client(url).timeout(REQUEST_TIMEOUT).build()?,
            url: url.clone(),
            project,
            key,
        })
    }

    /// A page has no key to tell it the project, so its address must.
    pub async fn learn_project_of_key(&mut self) -> anyhow::Result<()> {
        if self.key.is_none() {
            return Ok(());
        }
        let current: Value = self.send(self.request(Method::GET, &["project"])).await?;
        let actual: Project = current["name"].as_str().unwrap_or_default().parse()?;
        if let Some(asked) = self.project.replace(actual.clone()).filter(|asked| *asked != actual) {
            eprintln!(
                "warning: the key belongs to the project `{actual}`, so that is used in place of `{asked}`"
            );
        }
        Ok(())
    }

    pub fn page(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        if let Some(project) = &self.project {
            url.query_pairs_mut().append_pair("project", project.as_str());
        }
        url
    }

    /// To a route under `/api/v1`.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request_at(method, &[&["api", "v1"], path].concat())
    }

    pub fn request_at(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.key.iter().fold(self.client.request(method, self.page(path)), RequestBuilder::bearer_auth)
    }

    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        self.read(self.answer(request).await?).await
    }

    pub async fn read<T: DeserializeOwned>(&self, response: Response) -> anyhow::Result<T> {
        response.json().await.with_context(|| format!("{} does not answer as Spanledger does", self.url))
    }

    /// Tries again while the server is restarting or overloaded, so that paid trials are not lost.
    pub async fn answer(&self, request: RequestBuilder) -> anyhow::Result<Response> {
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
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        let message = body["error"]["message"]
            .as_str()
            .map_or_else(|| format!("the server answered {status}"), str::to_owned);
        bail!(Refusal { status, message })
    }
}
