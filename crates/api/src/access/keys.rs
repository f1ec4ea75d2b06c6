//! API keys. Only a key's hash is stored, so it is shown once.

use base64::Engine;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};
use spanledger_store::AuditAction;
use utoipa::ToSchema;

use super::caller::forbidden;
use super::{Access, Caller, checked_name, fingerprint, random_hex};
use crate::{ApiError, ApiResult};

pub(super) const KEYS: &str = "keys";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum KeyScope {
    /// Sends OTLP, and through the Langfuse API also scores and media.
    Ingest,
    /// The same, and fetches prompts.
    App,
    /// Reads the API and uses MCP.
    Read,
    /// All of these, and changes or erases the project's data.
    Write,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StoredKey {
    pub id: String,
    pub name: String,
    pub project: Project,
    pub scope: KeyScope,
    pub created_at: Timestamp,
    /// The record stays, so that revoking the last key does not open the server.
    pub revoked_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct KeyInfo {
    /// The key begins with it.
    pub key_id: String,
    pub name: String,
    pub project: Project,
    pub scope: KeyScope,
    pub created_time: Timestamp,
    pub revoked_time: Option<Timestamp>,
}

impl From<StoredKey> for KeyInfo {
    fn from(key: StoredKey) -> Self {
        let StoredKey { id, name, project, scope, created_at, revoked_at } = key;
        Self { key_id: id, name, project, scope, created_time: created_at, revoked_time: revoked_at }
    }
}

#[derive(Deserialize, ToSchema)]
pub struct NewKey {
    pub name: String,
    pub project: Project,
    pub scope: KeyScope,
}

#[derive(Serialize, ToSchema)]
pub struct CreatedKey {
    /// It cannot be shown again.
    pub key: String,
    #[serde(flatten)]
    pub info: KeyInfo,
}

impl Access {
    pub async fn create_key(&self, by: &Caller, new: NewKey) -> ApiResult<CreatedKey> {
        if !administers(by, &new.project) {
            return Err(forbidden("Only an admin of that project can make a key for it."));
        }
        let id = format!("sl_{}", random_hex::<5>()?);
        let key = format!("{id}_{}", random_hex::<24>()?);
        let (name, created_at) = (checked_name(&new.name)?, Timestamp::now());
        let stored =
            StoredKey { id, name, project: new.project, scope: new.scope, created_at, revoked_at: None };
        self.record(KEYS, &fingerprint(&key), Some(&stored)).await?;
        self.audit_key(by, AuditAction::KeyMade, &stored).await;
        Ok(CreatedKey { key, info: stored.into() })
    }

    /// Those of the caller's own projects, the newest first.
    pub async fn keys(&self, by: &Caller) -> ApiResult<Vec<KeyInfo>> {
        let mut keys: Vec<KeyInfo> =
            self.fresh_directory().await?.keys.values().cloned().map(Into::into).collect();
        keys.retain(|key| administers(by, &key.project));
        keys.sort_by_key(|key| std::cmp::Reverse(key.created_time));
        Ok(keys)
    }

    pub async fn revoke_key(&self, by: &Caller, key_id: &str) -> ApiResult<KeyInfo> {
        let directory = self.fresh_directory().await?;
        let found = directory.keys.iter().find(|(_, key)| key.id == key_id && administers(by, &key.project));
        let (fingerprint, key) = found
            .ok_or_else(|| ApiError::not_found("No key has that id. List the keys to see their ids."))?;
        let revoked = StoredKey { revoked_at: key.revoked_at.or(Some(Timestamp::now())), ..key.clone() };
        self.record(KEYS, fingerprint, Some(&revoked)).await?;
        self.audit_key(by, AuditAction::KeyRevoked, &revoked).await;
        Ok(revoked.into())
    }

    async fn audit_key(&self, by: &Caller, action: AuditAction, key: &StoredKey) {
        let subject = format!("{}, {}: {}", key.id, key.scope, key.name);
        self.0.audit.record(&by.name(), action, Some(&key.project), &subject).await;
    }

    pub(super) async fn find_key(&self, authorization: &str) -> Option<StoredKey> {
        let fingerprint = fingerprint(&key_in(authorization)?);
        self.directory().await.keys.get(&fingerprint).filter(|key| key.revoked_at.is_none()).cloned()
    }
}

fn administers(caller: &Caller, project: &Project) -> bool {
    caller.administered_projects().is_none_or(|own| own.contains(project))
}

/// With Basic, the key is the password, or the user where there is no password.
fn key_in(authorization: &str) -> Option<String> {
    let (scheme, credentials) = authorization.trim().split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(credentials.trim().to_owned());
    }
    let decoded = base64::prelude::BASE64_STANDARD.decode(credentials.trim()).ok();
    let decoded = String::from_utf8(decoded.filter(|_| scheme.eq_ignore_ascii_case("basic"))?).ok()?;
    decoded.rsplit(':').find(|part| !part.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_in_bearer_and_in_either_half_of_basic() {
        for header in ["Bearer key", "bearer  key ", "Basic dXNlcjprZXk=", "Basic a2V5Og=="] {
            assert_eq!(key_in(header).as_deref(), Some("key"), "{header}");
        }
        for header in ["key", "Digest a2V5Og==", "Basic !"] {
            assert_eq!(key_in(header), None, "{header}");
        }
    }
}
