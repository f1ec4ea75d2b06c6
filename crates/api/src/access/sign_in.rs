//! Signing in and out. The cookie holds a random token, of which only the hash is stored.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;

use super::accounts::{Role, account_name};
use super::{Access, fingerprint, random_hex};
use crate::{ApiError, ApiResult};

pub(super) const SIGN_INS: &str = "sign_ins";
const COOKIE: &str = "spanledger_sign_in";
const LIFETIME: Duration = Duration::from_secs(30 * 86_400);

#[derive(Serialize, Deserialize)]
pub(super) struct StoredSignIn {
    account: String,
    /// Of the password's hash, so that a new password ends the sign-in.
    password_fingerprint: String,
    expires_at: Timestamp,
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
        let (account, password_hash) = self.check_password(name, password, address).await?;
        let (token, now) = (random_hex::<32>()?, Timestamp::now());
        let sign_in = StoredSignIn {
            account,
            password_fingerprint: fingerprint(&password_hash),
            expires_at: now + LIFETIME,
        };
        self.record(SIGN_INS, &fingerprint(&token), Some(&sign_in)).await?;
        for (expired, _) in self.directory().await.sign_ins.iter().filter(|(_, other)| other.expires_at < now)
        {
            self.0.documents.delete(SIGN_INS, None, expired).await?;
        }
        Ok(cookie(&token, LIFETIME, headers))
    }

    /// Returns the value for `Set-Cookie`.
    pub async fn sign_out(&self, headers: &HeaderMap) -> ApiResult<String> {
        let directory = self.fresh_directory().await?;
        if let Some(known) =
            token(headers).map(fingerprint).filter(|known| directory.sign_ins.contains_key(known))
        {
            self.record(SIGN_INS, &known, None::<&()>).await?;
        }
        Ok(cookie("", Duration::ZERO, headers))
    }

    /// Returns the account's name as it is stored, and its password's hash.
    pub async fn check_password(
        &self,
        name: &str,
        password: String,
        address: Option<IpAddr>,
    ) -> ApiResult<(String, String)> {
        let name = account_name(name)?;
        self.0.throttle.attempt(&name, address, Instant::now()).map_err(|wait| {
            let message = format!("There were too many attempts. Try again in {} s.", wait.as_secs() + 1);
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too_many_attempts", message)
        })?;
        let hash =
            self.fresh_directory().await?.accounts.get(&name).map(|account| account.password_hash.clone());
        let is_right = self.is_password(password, hash.clone()).await?;
        let wrong = || {
            ApiError::new(StatusCode::UNAUTHORIZED, "unauthenticated", "The name or the password is wrong.")
        };
        let hash = hash.filter(|_| is_right).ok_or_else(wrong)?;
        self.0.throttle.succeeded(&name, address);
        Ok((name, hash))
    }

    pub(super) async fn signed_in(&self, headers: &HeaderMap) -> Option<(String, Role)> {
        let known = fingerprint(token(headers)?);
        let mut directory = self.directory().await;
        if !directory.sign_ins.contains_key(&known) {
            // It may have come from another server a moment ago.
            directory = self.fresh_directory().await.ok()?;
        }
        let sign_in =
            directory.sign_ins.get(&known).filter(|sign_in| sign_in.expires_at > Timestamp::now())?;
        let account = directory.accounts.get(&sign_in.account)?;
        (fingerprint(&account.password_hash) == sign_in.password_fingerprint)
            .then(|| (sign_in.account.clone(), account.role))
    }
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|cookies| cookies.to_str().ok());
    cookies
        .flat_map(|cookies| cookies.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

/// TLS ends at a proxy, so only the request's headers tell whether the browser uses it.
fn cookie(token: &str, lifetime: Duration, headers: &HeaderMap) -> String {
    let says_https = |name| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
    let secure = if says_https("origin") || says_https("x-forwarded-proto") { "; Secure" } else { "" };
    format!("{COOKIE}={token}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
}
