//! A link that signs in once. Only the command line makes one, and it needs neither a password nor the provider.

use std::time::Duration;

use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;
use spanledger_store::AuditAction;

use super::caller::forbidden;
use super::sign_in::Method;
use super::{Access, COMMAND_LINE, fingerprint, random_hex};
use crate::ApiResult;

const LINKS: &str = "sign_in_links";
const USABLE_FOR: Duration = Duration::from_mins(10);
const SIGN_IN_LIFETIME: Duration = Duration::from_hours(12);

#[derive(Serialize, Deserialize)]
struct StoredLink {
    account: String,
    expires_at: Timestamp,
}

impl Access {
    /// Returns the link's path.
    pub async fn make_sign_in_link(&self, name: &str) -> ApiResult<String> {
        let ((account, _), token) = (self.account_to_change(name, false).await?, random_hex::<32>()?);
        let link = StoredLink { account, expires_at: Timestamp::now() + USABLE_FOR };
        self.0.documents.put(LINKS, None, &fingerprint(&token), &link).await?;
        self.0.audit.record(COMMAND_LINE, AuditAction::SignInLinkMade, None, &link.account).await;
        Ok(format!("/sign-in/link?token={token}"))
    }

    /// Returns the value for `Set-Cookie`.
    pub async fn sign_in_with_link(&self, token: &str, headers: &HeaderMap) -> ApiResult<String> {
        let (documents, key) = (&self.0.documents, fingerprint(token));
        let find = async || -> ApiResult<StoredLink> {
            let link = documents.get::<StoredLink>(LINKS, None, &key).await?;
            let spent = || {
                forbidden(
                    "This link was used, or is older than 10 minutes. Make another with `spanledger accounts sign-in-link`.",
                )
            };
            link.filter(|link| link.expires_at > Timestamp::now()).ok_or_else(spent)
        };
        // Once before the lock too, so that a stranger's guesses hold up nobody.
        find().await?;
        let _lock = self.lock_accounts().await?;
        let (name, account) = self.account_to_change(&find().await?.account, false).await?;
        documents.delete(LINKS, None, &key).await?;
        self.begin_sign_in(name, &account, Method::Link, SIGN_IN_LIFETIME, headers).await
    }
}
