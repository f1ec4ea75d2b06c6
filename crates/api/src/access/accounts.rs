//! People's accounts, with Argon2id passwords.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;
use utoipa::ToSchema;

use super::{Access, checked_name};
use crate::{ApiError, ApiResult};

pub(super) const ACCOUNTS: &str = "accounts";
const PASSWORD_CHARACTERS: std::ops::RangeInclusive<usize> = 10..=1000;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = AccountRole)]
pub enum Role {
    /// Reads.
    Viewer,
    /// Also scores, and edits rules, datasets and saved filters.
    Member,
    /// Also erases, and manages keys and accounts.
    Admin,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredAccount {
    pub role: Role,
    pub password_hash: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AccountInfo {
    pub name: String,
    pub role: Role,
    pub created_time: Timestamp,
}

#[derive(Deserialize, ToSchema)]
pub struct NewAccount {
    pub name: String,
    pub role: Role,
    pub password: String,
}

fn info(name: &str, account: &StoredAccount) -> AccountInfo {
    AccountInfo { name: name.to_owned(), role: account.role, created_time: account.created_at }
}

/// Names are often e-mail addresses, which people write in either case.
pub(super) fn account_name(name: &str) -> ApiResult<String> {
    checked_name(&name.to_lowercase())
}

impl Access {
    pub async fn accounts(&self) -> ApiResult<Vec<AccountInfo>> {
        Ok(self.fresh_directory().await?.accounts.iter().map(|(name, account)| info(name, account)).collect())
    }

    pub async fn create_account(&self, new: NewAccount) -> ApiResult<AccountInfo> {
        let (name, directory) = (account_name(&new.name)?, self.fresh_directory().await?);
        if directory.accounts.contains_key(&name) {
            return Err(ApiError::conflict(
                "An account has that name already. Choose another, or change that one.",
            ));
        }
        if directory.accounts.is_empty() && new.role != Role::Admin {
            return Err(ApiError::conflict(
                "The first account must be an admin, so that someone can manage the others.",
            ));
        }
        let password_hash = self.hash_password(new.password).await?;
        let account = StoredAccount { role: new.role, password_hash, created_at: Timestamp::now() };
        self.record(ACCOUNTS, &name, Some(&account)).await?;
        Ok(info(&name, &account))
    }

    /// A new password signs the account out everywhere.
    pub async fn change_account(
        &self,
        name: &str,
        role: Option<Role>,
        password: Option<String>,
    ) -> ApiResult<AccountInfo> {
        let (name, mut account) =
            self.account_to_change(name, role.is_some_and(|role| role != Role::Admin)).await?;
        account.role = role.unwrap_or(account.role);
        if let Some(password) = password {
            account.password_hash = self.hash_password(password).await?;
        }
        self.record(ACCOUNTS, &name, Some(&account)).await?;
        Ok(info(&name, &account))
    }

    pub async fn delete_account(&self, name: &str) -> ApiResult<()> {
        let (name, _) = self.account_to_change(name, true).await?;
        self.record(ACCOUNTS, &name, None::<&()>).await
    }

    async fn account_to_change(
        &self,
        name: &str,
        loses_admin_role: bool,
    ) -> ApiResult<(String, StoredAccount)> {
        let (name, directory) = (account_name(name)?, self.fresh_directory().await?);
        let account =
            directory.accounts.get(&name).ok_or_else(|| ApiError::not_found("No account has that name."))?;
        let other_admins =
            directory.accounts.iter().any(|(other, account)| *other != name && account.role == Role::Admin);
        if loses_admin_role && !other_admins {
            return Err(ApiError::conflict("This is the only admin. Make another account an admin first."));
        }
        Ok((name, account.clone()))
    }

    async fn hash_password(&self, password: String) -> ApiResult<String> {
        if !PASSWORD_CHARACTERS.contains(&password.chars().count()) {
            let (shortest, longest) = PASSWORD_CHARACTERS.into_inner();
            return Err(ApiError::bad_request(format!("A password has {shortest} to {longest} characters.")));
        }
        let hash = self.hashing(move || {
            Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string())
        });
        hash.await?.map_err(ApiError::internal)
    }

    /// Takes as long without a hash, so that the time does not tell which names exist.
    pub(super) async fn is_password(&self, password: String, hash: Option<String>) -> ApiResult<bool> {
        self.hashing(move || {
            let Some(hash) = hash.and_then(|hash| PasswordHash::new(&hash).ok()) else {
                let _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
                return false;
            };
            Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()
        })
        .await
    }

    async fn hashing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> ApiResult<T> {
        let _turn = self.0.hashing.acquire().await;
        Ok(spanledger_cpu::compute(work).await?)
    }
}
