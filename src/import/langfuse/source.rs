//! Reads a project through Langfuse's API.

use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::{Client, StatusCode, header};
use serde_json::Value;
use spanledger_model::long_numbers;
use url::Url;

use crate::api_client::{Refusal, http_client};

/// The most that Langfuse gives.
const PAGE_SIZE: &str = "100";
const ATTEMPTS: u32 = 8;
const MAX_PAUSE: Duration = Duration::from_secs(120);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Source {
    client: Client,
    url: Url,
    public_key: String,
    secret_key: String,
}

/// A list that is read a page at a time, by number or by cursor.
pub struct Pages<'a> {
    source: &'a Source,
    path: &'a [&'a str],
    query: Vec<(&'static str, String)>,
    next: Option<(&'static str, String)>,
    pages_read: u64,
}

impl Source {
    pub fn new(url: &Url) -> anyhow::Result<Self> {
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https"),
            "--from-langfuse must begin with http:// or https://"
        );
        let variable = |name| std::env::var(name).unwrap_or_default().trim().to_owned();
        Ok(Self {
            client: http_client(url).timeout(REQUEST_TIMEOUT).build()?,
            url: url.clone(),
            public_key: variable("LANGFUSE_PUBLIC_KEY"),
            secret_key: variable("LANGFUSE_SECRET_KEY"),
        })
    }

    /// Its long numbers are [marked](long_numbers). It waits out rate limits and short outages.
    pub async fn get(&self, path: &[&str], query: &[(&str, String)]) -> anyhow::Result<Value> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(["api", "public"])
            .extend(path);
        let mut attempt = 1;
        let response = loop {
            let request = self
                .client
                .get(url.clone())
                .query(query)
                .basic_auth(&self.public_key, Some(&self.secret_key));
            let response = request.send().await.map_err(reqwest::Error::without_url);
            let response =
                response.with_context(|| format!("cannot reach {}. Check --from-langfuse", self.url))?;
            let may_pass =
                response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
            if !may_pass || attempt == ATTEMPTS {
                break response;
            }
            let asked = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            let pause =
                asked.map_or(Duration::from_millis(500 << attempt), Duration::from_secs).min(MAX_PAUSE);
            eprintln!("Langfuse answered {}. Trying again in {} s.", response.status(), pause.as_secs());
            tokio::time::sleep(pause).await;
            attempt += 1;
        };
        let status = response.status();
        let body = serde_json::from_str::<Value>(&long_numbers::mark(&response.text().await?));
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            bail!(
                "{} answered {status}. Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to keys that may read its project",
                self.url
            );
        }
        if !status.is_success() {
            let reason = body
                .ok()
                .and_then(|body| Some(format!(": {}", body["message"].as_str()?)))
                .unwrap_or_default();
            bail!(Refusal {
                status,
                message: format!("{} answered {status} at {}{reason}", self.url, url.path())
            });
        }
        body.with_context(|| {
            format!("{} does not answer as Langfuse does. Give its address without a path", self.url)
        })
    }

    pub fn pages<'a>(&'a self, path: &'a [&'a str], mut query: Vec<(&'static str, String)>) -> Pages<'a> {
        query.push(("limit", PAGE_SIZE.to_owned()));
        Pages { source: self, path, query, next: None, pages_read: 0 }
    }

    pub async fn all(&self, path: &[&str]) -> anyhow::Result<Vec<Value>> {
        let (mut pages, mut all) = (self.pages(path, Vec::new()), Vec::new());
        while let Some(page) = pages.next().await? {
            all.extend(page);
        }
        Ok(all)
    }
}

impl Pages<'_> {
    pub async fn next(&mut self) -> anyhow::Result<Option<Vec<Value>>> {
        if self.pages_read > 0 && self.next.is_none() {
            return Ok(None);
        }
        let query: Vec<_> = self.query.iter().cloned().chain(self.next.take()).collect();
        let page = self.source.get(self.path, &query).await?;
        self.pages_read += 1;
        let Some(data) = page["data"].as_array() else {
            bail!("{} does not answer as Langfuse does", self.source.url)
        };
        let has_more_pages = page["meta"]["totalPages"].as_u64() > Some(self.pages_read) && !data.is_empty();
        let by_number = has_more_pages.then(|| ("page", (self.pages_read + 1).to_string()));
        self.next = page["meta"]["cursor"].as_str().map(|cursor| ("cursor", cursor.to_owned())).or(by_number);
        Ok(Some(data.clone()))
    }
}
