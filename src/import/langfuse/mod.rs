//! `spanledger import --from-langfuse`: copies a project's prompts, datasets and scores.
//!
//! Each keeps its id or its number, so a second run adds only what is new. What is refused is reported, and the rest goes on.

mod datasets;
mod scores;
mod source;

use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use spanledger_api::langfuse_template;
use spanledger_evals::NewVersion;
use spanledger_model::long_numbers;
use url::Url;

use self::source::Source;
use super::counted;
use crate::api_client::{ApiClient, Refusal};

struct Migration {
    source: Source,
    target: ApiClient,
    problems: std::cell::Cell<u64>,
}

pub async fn copy(source: &Url, target: ApiClient) -> anyhow::Result<()> {
    let migration = Migration { source: Source::new(source)?, target, problems: Default::default() };
    let projects = migration.source.get(&["projects"], &[]).await?;
    println!("Copying the project `{}`.", text(&projects["data"][0]["name"]));
    migration.copy_prompts().await?;
    migration.copy_datasets().await?;
    migration.copy_scores().await?;
    let problems = migration.problems.get();
    anyhow::ensure!(
        problems == 0,
        "not everything was copied: see the {} above",
        counted(problems, "problem")
    );
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Migration {
    fn problem(&self, message: &str) {
        self.problems.set(self.problems.get() + 1);
        eprintln!("{message}");
    }

    /// `None` where this one thing was refused. Any other failure ends the run.
    fn unless_refused<T>(&self, what: &str, outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match outcome {
            Err(error) if Refusal::is_of_content(&error) => {
                self.problem(&format!("{what} was not copied: {error}"));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// To the target's own Langfuse API.
    async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &Value) -> anyhow::Result<T> {
        let request = self.target.request_at(Method::POST, &[&["api", "public"], path].concat());
        self.target
            .send(request.header("content-type", "application/json").body(long_numbers::written(body)))
            .await
    }

    async fn copy_prompts(&self) -> anyhow::Result<()> {
        let prompts = self.source.all(&["v2", "prompts"]).await?;
        let (mut versions, mut new_versions) = (0, 0);
        for prompt in &prompts {
            let name = text(&prompt["name"]);
            let mut numbers: Vec<u32> = serde_json::from_value(prompt["versions"].clone())?;
            numbers.sort_unstable();
            for number in numbers {
                let outcome = self.copy_version(name, number).await;
                if let Some(is_new) =
                    self.unless_refused(&format!("Version {number} of the prompt `{name}`"), outcome)?
                {
                    (versions, new_versions) = (versions + 1, new_versions + u64::from(is_new));
                }
            }
        }
        println!(
            "{} with {}, {new_versions} of them new.",
            counted(prompts.len() as u64, "prompt"),
            counted(versions, "version")
        );
        Ok(())
    }

    async fn copy_version(&self, name: &str, number: u32) -> anyhow::Result<bool> {
        let version = self.source.get(&["v2", "prompts", name], &[("version", number.to_string())]).await?;
        if !version["resolutionGraph"].is_null() {
            eprintln!(
                "Version {number} of `{name}` includes other prompts. It is copied with their text as it is today."
            );
        }
        let refusal =
            |error: spanledger_api::ApiError| Refusal { status: error.status, message: error.message };
        let new = NewVersion {
            config: serde_json::from_str(&long_numbers::written(&version["config"]))?,
            labels: serde_json::from_value(version["labels"].clone()).unwrap_or_default(),
            tags: serde_json::from_value(version["tags"].clone()).ok(),
            message: version["commitMessage"].as_str().map(str::to_owned),
            version: Some(number),
            ..NewVersion::of(name, langfuse_template(&version["prompt"]).map_err(refusal)?)
        };
        let answer =
            self.target.answer(self.target.request(Method::POST, &["prompt-registry"]).json(&new)).await;
        if answer.as_ref().err().and_then(Refusal::status_of) == Some(StatusCode::CONFLICT) {
            let message = "Spanledger has another text under this number, so its labels stay where they were. Delete that version, and import again".to_owned();
            anyhow::bail!(Refusal { status: StatusCode::CONFLICT, message });
        }
        Ok(answer?.status() == StatusCode::CREATED)
    }
}
