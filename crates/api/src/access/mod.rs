//! Who may do what.
//!
//! A server is open, needing no credentials, only while it listens on loopback and no key or account was ever made.
//! A key belongs to one project. An account has one role in all of them.

mod accounts;
mod directory;
mod guard;
mod keys;
mod origin;
mod routes;
mod sign_in;
mod throttle;

use std::sync::Arc;

pub use accounts::{AccountInfo, NewAccount, Role};
pub use guard::{Caller, Permission, require_credentials};
pub use keys::{CreatedKey, KeyInfo, KeyScope, NewKey};
pub use origin::refuse_other_sites;
pub(crate) use routes::routes;
use serde::Deserialize;
use spanledger_store::Documents;

use crate::{ApiError, ApiResult};

const MAX_NAME_LENGTH: usize = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessConfig {
    /// The names besides `localhost` by which an open server may be reached.
    pub allowed_hosts: Vec<String>,
}

#[derive(Clone)]
pub struct Access(Arc<Shared>);

struct Shared {
    documents: Documents,
    config: AccessConfig,
    on_loopback: bool,
    directory: directory::Cache,
    throttle: throttle::Throttle,
    /// Each password hash takes 19 MB and a core.
    hashing: tokio::sync::Semaphore,
}

impl Access {
    /// How long another server, or one that runs beside a command, may take to see a change.
    pub const PROPAGATION: std::time::Duration = directory::FRESH_FOR;

    pub async fn open(documents: Documents, config: AccessConfig, on_loopback: bool) -> ApiResult<Self> {
        let directory = directory::Cache::load(&documents).await?;
        let (throttle, hashing) = (throttle::Throttle::default(), tokio::sync::Semaphore::new(2));
        let shared = Arc::new(Shared { documents, config, on_loopback, directory, throttle, hashing });
        tokio::spawn(directory::keep_fresh(Arc::downgrade(&shared)));
        Ok(Self(shared))
    }

    /// Whether a key or an account was ever made.
    pub async fn is_set_up(&self) -> bool {
        !self.directory().await.is_empty()
    }

    async fn is_open(&self) -> bool {
        self.0.on_loopback && !self.is_set_up().await
    }
}

pub(crate) fn random_hex<const BYTES: usize>() -> ApiResult<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(ApiError::internal)?;
    Ok(const_hex::encode(bytes))
}

/// Keys and sign-in tokens are long and random, so a fast hash protects them.
fn fingerprint(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_hex().to_string()
}

fn checked_name(name: &str) -> ApiResult<String> {
    let name = name.trim();
    if name.is_empty() || name.len() > MAX_NAME_LENGTH || name.contains(char::is_control) {
        return Err(ApiError::bad_request(format!(
            "A name has 1 to {MAX_NAME_LENGTH} bytes and no control characters."
        )));
    }
    Ok(name.to_owned())
}
