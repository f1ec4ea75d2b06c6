//! Single sign-on with OpenID Connect: the code flow with PKCE.
//!
//! An attempt's secrets wait in a cookie that is named after its state, so any server can finish it, and only for the
//! browser that began it.

mod provider;

use std::time::Duration;

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;
use spanledger_store::AuditAction;

use self::provider::{Claims, Provider, Secrets};
use super::accounts::{ACCOUNTS, Identity, StoredAccount, account_name};
use super::caller::forbidden;
use super::config::OidcConfig;
use super::sign_in::Method;
use super::{Access, Roles, cookie_in};
use crate::{ApiError, ApiResult};

const CALLBACK_PATH: &str = "/sign-in/callback";
const COOKIE_PREFIX: &str = "spanledger_attempt_";
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(15);
/// A cookie holds 4 kB.
const MAX_NEXT_BYTES: usize = 2_000;

#[derive(Serialize, Deserialize)]
struct Attempt {
    secrets: Secrets,
    next: String,
}

/// What the provider sends the browser back with.
#[derive(Deserialize)]
pub struct Callback {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

pub struct Redirection {
    pub target: String,
    /// The values for `Set-Cookie`.
    pub cookies: Vec<String>,
}

impl Access {
    fn oidc(&self) -> ApiResult<(&OidcConfig, String)> {
        let both = self.0.config.oidc.as_ref().zip(self.0.config.public_url.as_ref());
        let (oidc, url) = both.ok_or_else(|| ApiError::not_found("This server has no single sign-on."))?;
        Ok((oidc, format!("{}{CALLBACK_PATH}", url.0)))
    }

    /// Leads to the provider. `next` is where the person goes in the end.
    pub async fn begin_single_sign_on(&self, next: &str, headers: &HeaderMap) -> ApiResult<Redirection> {
        let (config, callback) = self.oidc()?;
        let (target, state, secrets) = Provider::discover(config, callback).await?.authorization();
        let next = if next.len() <= MAX_NEXT_BYTES { next } else { "/" };
        let attempt =
            serde_json::to_vec(&Attempt { secrets, next: next.to_owned() }).map_err(ApiError::internal)?;
        let (name, value) = (format!("{COOKIE_PREFIX}{state}"), BASE64.encode(attempt));
        Ok(Redirection {
            target,
            cookies: vec![self.cookie((&name, &value), CALLBACK_PATH, ATTEMPT_LIFETIME, headers)],
        })
    }

    /// The target comes from the browser, so the caller checks it.
    pub async fn finish_single_sign_on(
        &self,
        callback: Callback,
        headers: &HeaderMap,
    ) -> ApiResult<Redirection> {
        let (config, callback_url) = self.oidc()?;
        let cookie_name = format!("{COOKIE_PREFIX}{}", callback.state.unwrap_or_default());
        let attempt = cookie_in(headers, &cookie_name)
            .and_then(|value| serde_json::from_slice(&BASE64.decode(value).ok()?).ok());
        let Attempt { secrets, next } = attempt.ok_or_else(|| {
            forbidden("This sign-in was not begun in this browser at this address, or took over 15 minutes. Try again.")
        })?;
        let Some(code) = callback.code else {
            let cause = callback.error_description.or(callback.error).unwrap_or_default();
            return Err(forbidden(format!("The provider did not sign you in: {cause}")));
        };
        let claims = Provider::discover(config, callback_url).await?.claims(code, secrets).await?;
        let name = account_name(&claims.email)?;
        let account = match self.admit(config, &name, claims).await? {
            Ok(account) => account,
            Err(reason) => {
                self.0.audit.record(&name, AuditAction::SignInRefused, None, reason).await;
                return Err(forbidden(format!("{name} cannot sign in: {reason}.")));
            }
        };
        let lifetime = Duration::from_hours(config.sign_in_hours.into());
        let signed_in = self.begin_sign_in(name, &account, Method::Provider, lifetime, headers).await?;
        let spent = self.cookie((&cookie_name, ""), CALLBACK_PATH, Duration::ZERO, headers);
        Ok(Redirection { target: next, cookies: vec![signed_in, spent] })
    }

    /// Makes or updates the account. The inner error is why the person is refused.
    async fn admit(
        &self,
        config: &OidcConfig,
        name: &str,
        claims: Claims,
    ) -> ApiResult<Result<StoredAccount, &'static str>> {
        match claims.is_email_verified {
            Some(false) => return Ok(Err("the provider has not verified this e-mail address")),
            None if !config.assume_verified_email => {
                return Ok(Err(
                    "the provider doesn't say whether this address is verified. If it owns the addresses, set `access.oidc.assume_verified_email`",
                ));
            }
            _ => {}
        }
        if !is_in_domains(&claims.email, &config.allowed_domains) {
            return Ok(Err("its domain is not in `access.oidc.allowed_domains`"));
        }
        let identity = Identity {
            issuer: config.issuer.clone(),
            subject: claims.subject,
            roles: roles_of(config, &claims.groups),
        };
        let _lock = self.lock_accounts().await?;
        let known = self.fresh_directory().await?.accounts.get(name).cloned();
        let action = if known.is_some() { AuditAction::RoleSet } else { AuditAction::AccountMade };
        let new = || StoredAccount {
            roles: Roles::default(),
            password_hash: None,
            created_at: Timestamp::now(),
            identity: None,
        };
        let mut account = known.unwrap_or_else(new);
        let before = account.identity.replace(identity.clone());
        if before
            .as_ref()
            .is_some_and(|before| before.issuer == identity.issuer && before.subject != identity.subject)
        {
            return Ok(Err(
                "the account of this address belongs to another person at the provider. An admin can delete it",
            ));
        }
        if before.as_ref() != Some(&identity) {
            self.record(ACCOUNTS, name, Some(&account)).await?;
            self.0.audit.record("single sign-on", action, None, &format!("{name}: {}", identity.roles)).await;
        }
        Ok(Ok(account))
    }
}

/// The address is as the provider wrote it, since lower-casing turns some other letters into ASCII ones.
fn is_in_domains(email: &str, allowed: &[String]) -> bool {
    let is_allowed = |domain: &str| {
        allowed
            .iter()
            .any(|listed| listed == "*" || listed.trim_start_matches('@').eq_ignore_ascii_case(domain))
    };
    email.to_lowercase() == email.to_ascii_lowercase()
        && email.rsplit_once('@').is_some_and(|(_, domain)| is_allowed(domain))
}

fn roles_of(config: &OidcConfig, groups: &[String]) -> Roles {
    let everyone = Roles { role: config.default_role, ..Roles::default() };
    config.groups.iter().filter(|group| groups.contains(&group.name)).fold(everyone, |roles, group| {
        roles.joined(&match &group.project {
            Some(project) => Roles { projects: [(project.clone(), group.role)].into(), ..Roles::default() },
            None => Roles { role: group.role, ..Roles::default() },
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_domain_itself_is_allowed() {
        let is_allowed = |email| is_in_domains(email, &["kite.example".into()]);
        assert!(is_allowed("Ana@KITE.example"));
        for email in [
            "a@sub.kite.example",
            "a@kite.example.org",
            "kite.example",
            "a@kite.example@b.org",
            "\u{212a}im@kite.example",
        ] {
            assert!(!is_allowed(email), "{email}");
        }
    }
}
