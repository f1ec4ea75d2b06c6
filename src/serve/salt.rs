//! The salt of redaction markers must outlive a restart, or every prompt with a marker in it would seem to change.

use base64::Engine;
use spanledger_collector::CollectorConfig;
use spanledger_store::Documents;

const COLLECTION: &str = "redaction";
const DOCUMENT: &str = "salt";

pub async fn with_stored_salt(
    mut config: CollectorConfig,
    documents: &Documents,
) -> anyhow::Result<CollectorConfig> {
    if !config.redaction.lacks_salt() {
        return Ok(config);
    }
    if documents.get::<String>(COLLECTION, None, DOCUMENT).await?.is_none() {
        let mut salt = [0; 32];
        getrandom::fill(&mut salt).map_err(anyhow::Error::msg)?;
        documents.put(COLLECTION, None, DOCUMENT, &base64::prelude::BASE64_STANDARD.encode(salt)).await?;
    }
    // Read again, since another server may have written its own meanwhile.
    config.redaction.salt = documents.get(COLLECTION, None, DOCUMENT).await?;
    Ok(config)
}
