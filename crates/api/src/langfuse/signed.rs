//! Addresses that carry their own permission, since Langfuse's clients send no key to a medium's address.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};
use spanledger_store::MediumOwner;

use crate::{ApiError, ApiResult, AppState};

const COLLECTION: &str = "signing";
const DOCUMENT: &str = "media";
const LIFETIME: Duration = Duration::from_secs(3600);

/// Leave to download one medium, or to upload it.
#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub project: Project,
    pub id: String,
    pub upload: Option<Upload>,
    pub expires_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Upload {
    pub owner: MediumOwner,
    pub content_type: String,
}

/// This server, as the client reached it.
pub(super) struct Origin(String);

impl<S: Send + Sync> FromRequestParts<S> for Origin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let first = |name: &str| Some(parts.headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
        let host = first("x-forwarded-host")
            .or(first(header::HOST.as_str()))
            .or(parts.uri.authority().map(|host| host.as_str()));
        let host = host.ok_or_else(|| ApiError::bad_request("This request needs a `Host` header."))?;
        Ok(Self(format!("{}://{host}", first("x-forwarded-proto").unwrap_or("http"))))
    }
}

/// All servers of a database share it.
async fn key(state: &AppState) -> ApiResult<&[u8; 32]> {
    let load = async || {
        let _lock = state.store.locks.lock(&Project::default(), &[COLLECTION.to_owned()]).await?;
        if let Some(key) = state.store.documents.get(COLLECTION, None, DOCUMENT).await? {
            return Ok(key);
        }
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(ApiError::internal)?;
        state.store.documents.put(COLLECTION, None, DOCUMENT, &key).await?;
        Ok(key)
    };
    state.langfuse.signing_key.get_or_try_init(load).await
}

impl Grant {
    pub fn new(project: &Project, id: &str, upload: Option<Upload>) -> Self {
        Self { project: project.clone(), id: id.to_owned(), upload, expires_at: Timestamp::now() + LIFETIME }
    }

    pub async fn address(&self, state: &AppState, Origin(origin): &Origin) -> ApiResult<String> {
        let payload = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).map_err(ApiError::internal)?);
        let signature = blake3::keyed_hash(key(state).await?, payload.as_bytes());
        Ok(format!("{origin}/api/public/media/{}/content?grant={payload}.{signature}", self.id))
    }

    pub async fn verify(state: &AppState, token: &str) -> ApiResult<Self> {
        let key = key(state).await?;
        let read = || {
            let (payload, signature) = token.split_once('.')?;
            // Two hashes are compared in constant time.
            let is_signed =
                blake3::Hash::from_hex(signature).ok()? == blake3::keyed_hash(key, payload.as_bytes());
            serde_json::from_slice::<Self>(
                &BASE64_URL_SAFE_NO_PAD.decode(payload).ok().filter(|_| is_signed)?,
            )
            .ok()
        };
        read().filter(|grant| grant.expires_at > Timestamp::now()).ok_or_else(Self::refusal)
    }

    pub fn refusal() -> ApiError {
        let message = "This address was not given out for this, or is over an hour old. Ask `/api/public/media` for a new one.";
        ApiError::new(StatusCode::FORBIDDEN, "forbidden", message)
    }
}
