//! Signing in and out. The cookie holds a random token, of which only the hash is stored.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;
use spanledger_store::AuditAction;

use super::accounts::{StoredAccount, account_name};
use super::caller::forbidden;
use super::{Access, Roles, cookie_in, fingerprint, random_hex};
use crate::{ApiError, ApiResult};

pub(super) const SIGN_INS: &str = "sign_ins";
const COOKIE: &str = "spanledger_sign_in";
const PASSWORD_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(super) enum Method {
    #[default]
    #[strum(to_string = "with a password")]
    Password,
    #[strum(to_string = "with single sign-on")]
    Provider,
    #[strum(to_string = "with a link")]
    Link,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredSignIn {
    account: String,
    /// See [`StoredAccount::fingerprint`].
    password_fingerprint: String,
    expires_at: Timestamp,
    #[serde(default)]
    method: Method,
}

impl StoredAccount {
    /// It differs after a new password, and for a new account of the same name. Either ends a sign-in.
    pub(super) fn fingerprint(&self) -> String {
        fingerprint(&self.password_hash.clone().unwrap_or_else(|| self.created_at.to_string()))
    }
}

impl Access {
    /// Returns the value for `Set-Cookie`.
    pub async fn sign_in(
        &self,
        name: &str,
        password: String,
        address: Option<IpAddr>,
        headers: &HeaderMap,
    ) -> ApiResult<String> {
        let (name, account) = self.account_with_password(name, password, address).await?;
        self.begin_sign_in(name, &account, Method::Password, PASSWORD_LIFETIME, headers).await
    }

    pub(super) async fn begin_sign_in(
        &self,
        name: String,
        account: &StoredAccount,
        method: Method,
        lifetime: Duration,
        headers: &HeaderMap,
    ) -> ApiResult<String> {
        let (token, now) = (random_hex::<32>()?, Timestamp::now());
        let sign_in = StoredSignIn {
            account: name,
            password_fingerprint: account.fingerprint(),
            expires_at: now + lifetime,
            method,
        };
        self.record(SIGN_INS, &fingerprint(&token), Some(&sign_in)).await?;
        self.0.audit.record(&sign_in.account, AuditAction::SignedIn, None, &method.to_string()).await;
        for (expired, _) in self.directory().await.sign_ins.iter().filter(|(_, other)| other.expires_at < now)
        {
            self.0.documents.delete(SIGN_INS, None, expired).await?;
        }
        Ok(self.cookie((COOKIE, &token), "/", lifetime, headers))
    }

    /// Returns the value for `Set-Cookie`.
    pub async fn sign_out(&self, headers: &HeaderMap) -> ApiResult<String> {
        let (directory, known) = (self.fresh_directory().await?, cookie_in(headers, COOKIE).map(fingerprint));
        if let Some((known, sign_in)) = known.and_then(|known| directory.sign_ins.get_key_value(&known)) {
            self.record(SIGN_INS, known, None::<&()>).await?;
            self.0.audit.record(&sign_in.account, AuditAction::SignedOut, None, "").await;
        }
        Ok(self.cookie((COOKIE, ""), "/", Duration::ZERO, headers))
    }

    pub async fn check_password(
        &self,
        name: &str,
        password: String,
        address: Option<IpAddr>,
    ) -> ApiResult<()> {
        self.account_with_password(name, password, address).await.map(drop)
    }

    /// With its name as it is stored.
    async fn account_with_password(
        &self,
        name: &str,
        password: String,
        address: Option<IpAddr>,
    ) -> ApiResult<(String, StoredAccount)> {
        if !self.takes_passwords() {
            return Err(forbidden("Passwords are turned off on this server. Use single sign-on."));
        }
        let name = account_name(name)?;
        self.0.throttle.attempt(&name, address, Instant::now()).map_err(|wait| {
            let message = format!("There were too many attempts. Try again in {} s.", wait.as_secs() + 1);
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too_many_attempts", message)
        })?;
        let account = self.fresh_directory().await?.accounts.get(&name).cloned();
        let is_right = self
            .is_password(password, account.as_ref().and_then(|account| account.password_hash.clone()))
            .await?;
        // People type their password into the field for the name.
        let actor = if account.is_some() { name.as_str() } else { "(no such account)" };
        let Some(account) = account.filter(|_| is_right) else {
            self.0.audit.record(actor, AuditAction::SignInRefused, None, "a wrong name or password").await;
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "unauthenticated",
                "The name or the password is wrong.",
            ));
        };
        self.0.throttle.succeeded(&name, address);
        Ok((name, account))
    }

    pub(super) async fn signed_in(&self, headers: &HeaderMap) -> Option<(String, Roles)> {
        let known = fingerprint(cookie_in(headers, COOKIE)?);
        let mut directory = self.directory().await;
        if !directory.sign_ins.contains_key(&known) {
            // It may have come from another server a moment ago.
            directory = self.fresh_directory().await.ok()?;
        }
        let sign_in =
            directory.sign_ins.get(&known).filter(|sign_in| sign_in.expires_at > Timestamp::now())?;
        let account = directory.accounts.get(&sign_in.account)?;
        let roles = match (sign_in.method, &account.identity) {
            (Method::Password, _) if !self.takes_passwords() => return None,
            (Method::Provider, _) if self.provider_name().is_none() => return None,
            // Not with a password, which would keep what a group has lost.
            (Method::Provider | Method::Link, Some(identity)) => account.roles.joined(&identity.roles),
            _ => account.roles.clone(),
        };
        (account.fingerprint() == sign_in.password_fingerprint).then(|| (sign_in.account.clone(), roles))
    }
}
