//! Who may do what.
//!
//! A server is open, needing no credentials, only while it listens on loopback and has no key, account or single sign-on.
//! A key belongs to one project. An account has a role in each.

mod accounts;
mod caller;
mod config;
mod cookies;
mod costs_only;
mod directory;
mod guard;
mod keys;
mod links;
mod oidc;
mod origin;
mod roles;
mod routes;
mod sign_in;
mod throttle;

use std::sync::Arc;

pub use accounts::{AccountChange, AccountInfo, NewAccount};
pub(crate) use caller::unauthenticated;
pub use caller::{COMMAND_LINE, Caller, Permission};
pub use config::AccessConfig;
pub use cookies::cookie_in;
pub use guard::require_credentials;
pub use keys::{CreatedKey, KeyInfo, KeyScope, NewKey};
pub use oidc::{Callback, Redirection};
pub use origin::refuse_other_sites;
pub use roles::{Role, Roles};
pub(crate) use routes::routes;
use spanledger_store::{Audit, Documents, Locks, Store};

use crate::{ApiError, ApiResult};

const MAX_NAME_LENGTH: usize = 200;

#[derive(Clone)]
pub struct Access(Arc<Shared>);

struct Shared {
    documents: Documents,
    audit: Audit,
    locks: Locks,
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

    pub async fn open(store: &Store, config: AccessConfig, on_loopback: bool) -> ApiResult<Self> {
        let (documents, audit, locks) = (store.documents.clone(), store.audit.clone(), store.locks.clone());
        let directory = directory::Cache::load(&documents).await?;
        let (throttle, hashing) = (throttle::Throttle::default(), tokio::sync::Semaphore::new(2));
        let shared =
            Arc::new(Shared { documents, audit, locks, config, on_loopback, directory, throttle, hashing });
        tokio::spawn(directory::keep_fresh(Arc::downgrade(&shared)));
        Ok(Self(shared))
    }

    pub fn takes_passwords(&self) -> bool {
        self.0.config.passwords
    }

    /// That of the provider of single sign-on.
    pub fn provider_name(&self) -> Option<&str> {
        self.0.config.oidc.as_ref().map(|oidc| oidc.name.as_str())
    }

    /// Whether there is single sign-on, or a key or an account was ever made.
    pub async fn is_set_up(&self) -> bool {
        self.0.config.oidc.is_some() || !self.directory().await.is_empty()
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
