use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Migration, counted, text};
use crate::api_client::{Refusal, http_client};

impl Migration {
    pub(super) async fn copy_datasets(&self) -> anyhow::Result<()> {
        let (mut datasets, mut items) = (0, 0);
        for dataset in self.source.all(&["v2", "datasets"]).await? {
            let name = text(&dataset["name"]);
            let outcome = self.post::<Value>(&["v2", "datasets"], &dataset).await;
            let Some(copy) = self.unless_refused(&format!("The dataset `{name}`"), outcome)? else {
                continue;
            };
            datasets += 1;
            let mut pages = self.source.pages(&["dataset-items"], vec![("datasetName", name.to_owned())]);
            while let Some(page) = pages.next().await? {
                for reference in page.iter().filter_map(|item| item["mediaReferences"].as_array()).flatten() {
                    if let Err(error) = self.copy_medium(&copy["id"], &reference["media"]).await {
                        self.problem(&format!("A medium of the dataset `{name}` was not copied: {error:#}"));
                    }
                }
                items += self.copy_items(name, page).await?;
            }
        }
        println!("{} with {}.", counted(datasets, "dataset"), counted(items, "item"));
        Ok(())
    }

    /// As one version of the dataset, or one at a time where some item is refused.
    async fn copy_items(&self, dataset: &str, items: Vec<Value>) -> anyhow::Result<u64> {
        match self.post::<IgnoredAny>(&["dataset-items"], &Value::from(&items[..])).await {
            Err(error) if Refusal::is_of_content(&error) => {}
            outcome => return outcome.map(|_| items.len() as u64),
        }
        let mut copied = 0;
        for item in &items {
            let outcome = self.post::<IgnoredAny>(&["dataset-items"], item).await;
            copied += u64::from(
                self.unless_refused(&format!("The item `{}` of `{dataset}`", text(&item["id"])), outcome)?
                    .is_some(),
            );
        }
        Ok(copied)
    }

    /// Both addresses are signed, so they get no key.
    async fn copy_medium(&self, dataset_id: &Value, medium: &Value) -> anyhow::Result<()> {
        let address: Url = text(&medium["url"]).parse().context("it has no address")?;
        let download = async {
            http_client(&address)
                .build()?
                .get(address.clone())
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await
        };
        let bytes = download.await.map_err(reqwest::Error::without_url)?;
        let announcement = json!({
            "datasetId": dataset_id,
            "contentType": medium["contentType"],
            "contentLength": bytes.len(),
            "sha256Hash": BASE64_STANDARD.encode(Sha256::digest(&bytes)),
        });
        let answer: Value = self.post(&["media"], &announcement).await?;
        let Some(address) = answer["uploadUrl"].as_str().map(Url::parse).transpose()? else { return Ok(()) };
        self.target.answer(http_client(&address).build()?.put(address).body(bytes)).await.map(drop)
    }
}
