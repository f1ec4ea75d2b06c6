//! People's accounts, with Argon2id passwords.

use std::collections::BTreeMap;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};
use spanledger_store::{AuditAction, Lock};
use utoipa::ToSchema;

use super::{Access, Caller, Role, Roles, checked_name};
use crate::{ApiError, ApiResult};

pub(super) const ACCOUNTS: &str = "accounts";
const PASSWORD_CHARACTERS: std::ops::RangeInclusive<usize> = 10..=1000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredAccount {
    #[serde(flatten)]
    pub roles: Roles,
    pub password_hash: Option<String>,
    pub created_at: Timestamp,
    pub identity: Option<Identity>,
}

/// What the provider of single sign-on said at the last sign-in.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub issuer: String,
    pub subject: String,
    pub roles: Roles,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AccountInfo {
    pub name: String,
    /// In every project that `projects` doesn't name.
    pub role: Role,
    #[schema(value_type = BTreeMap<String, Role>)]
    pub projects: BTreeMap<Project, Role>,
    /// What its groups gave it at its last single sign-on. In such a sign-in, the higher role counts.
    pub provider_roles: Option<Roles>,
    pub has_password: bool,
    pub created_time: Timestamp,
}

#[derive(Deserialize, ToSchema)]
pub struct NewAccount {
    pub name: String,
    /// In every project that `projects` doesn't name.
    pub role: Role,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Role>)]
    pub projects: BTreeMap<Project, Role>,
    /// Without one, the account is for single sign-on.
    pub password: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
pub struct AccountChange {
    pub role: Option<Role>,
    /// The projects that it doesn't name stay as they are. Null takes a project's own role away.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Role>)]
    pub projects: BTreeMap<Project, Option<Role>>,
    /// It signs the account out everywhere.
    pub password: Option<String>,
}

impl AccountInfo {
    pub fn roles(&self) -> Roles {
        Roles { role: self.role, projects: self.projects.clone() }
    }

    /// In a sentence or two.
    pub fn describe_roles(&self) -> String {
        let given = self.provider_roles.as_ref().filter(|given| **given != Roles::default());
        let more = given.map(|given| {
            format!(" Its groups at the provider also give it {given}, and the higher role counts.")
        });
        format!("{}: {}.{}", self.name, self.roles(), more.unwrap_or_default())
    }
}

impl StoredAccount {
    fn manages(&self) -> bool {
        self.roles.role == Role::Admin
            || self.identity.as_ref().is_some_and(|identity| identity.roles.role == Role::Admin)
    }
}

fn info(name: &str, account: &StoredAccount) -> AccountInfo {
    AccountInfo {
        name: name.to_owned(),
        role: account.roles.role,
        projects: account.roles.projects.clone(),
        provider_roles: account.identity.as_ref().map(|identity| identity.roles.clone()),
        has_password: account.password_hash.is_some(),
        created_time: account.created_at,
    }
}

/// Names are often e-mail addresses, which people write in either case.
pub(super) fn account_name(name: &str) -> ApiResult<String> {
    checked_name(&name.to_lowercase())
}

impl Access {
    pub async fn accounts(&self) -> ApiResult<Vec<AccountInfo>> {
        Ok(self.fresh_directory().await?.accounts.iter().map(|(name, account)| info(name, account)).collect())
    }

    pub async fn create_account(&self, by: &Caller, new: NewAccount) -> ApiResult<AccountInfo> {
        let (name, _lock) = (account_name(&new.name)?, self.lock_accounts().await?);
        let directory = self.fresh_directory().await?;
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
        let password_hash = match new.password {
            None if self.provider_name().is_some() || matches!(by, Caller::CommandLine) => None,
            password => Some(self.hash_password(password.unwrap_or_default()).await?),
        };
        let account = StoredAccount {
            roles: Roles { role: new.role, projects: new.projects },
            password_hash,
            created_at: Timestamp::now(),
            identity: None,
        };
        self.record(ACCOUNTS, &name, Some(&account)).await?;
        self.0
            .audit
            .record(&by.name(), AuditAction::AccountMade, None, &format!("{name}: {}", account.roles))
            .await;
        for (project, role) in &account.roles.projects {
            self.0
                .audit
                .record(&by.name(), AuditAction::RoleSet, Some(project), &format!("{name}: {role}"))
                .await;
        }
        Ok(info(&name, &account))
    }

    pub async fn change_account(
        &self,
        by: &Caller,
        name: &str,
        change: AccountChange,
    ) -> ApiResult<AccountInfo> {
        let _lock = self.lock_accounts().await?;
        let (name, mut account) =
            self.account_to_change(name, change.role.is_some_and(|role| role != Role::Admin)).await?;
        let mut done = Vec::new();
        if let Some(role) = change.role.filter(|role| *role != account.roles.role) {
            done.push((AuditAction::RoleSet, None, format!("{name}: from {} to {role}", account.roles.role)));
            account.roles.role = role;
        }
        for (project, role) in change.projects {
            let before = account.roles.within(&project);
            account.roles.projects.remove(&project);
            account.roles.projects.extend(role.map(|role| (project.clone(), role)));
            let subject = format!("{name}: from {before} to {}", account.roles.within(&project));
            done.push((AuditAction::RoleSet, Some(project), subject));
        }
        if let Some(password) = change.password {
            account.password_hash = Some(self.hash_password(password).await?);
            done.push((AuditAction::PasswordSet, None, name.clone()));
        }
        self.record(ACCOUNTS, &name, Some(&account)).await?;
        for (action, project, subject) in done {
            self.0.audit.record(&by.name(), action, project.as_ref(), &subject).await;
        }
        Ok(info(&name, &account))
    }

    pub async fn delete_account(&self, by: &Caller, name: &str) -> ApiResult<()> {
        let _lock = self.lock_accounts().await?;
        let (name, _) = self.account_to_change(name, true).await?;
        self.record(ACCOUNTS, &name, None::<&()>).await?;
        self.0.audit.record(&by.name(), AuditAction::AccountDeleted, None, &name).await;
        Ok(())
    }

    pub(super) async fn lock_accounts(&self) -> ApiResult<Lock> {
        Ok(self.0.locks.lock(&Project::default(), &[ACCOUNTS.to_owned()]).await?)
    }

    pub(super) async fn account_to_change(
        &self,
        name: &str,
        loses_admin_role: bool,
    ) -> ApiResult<(String, StoredAccount)> {
        let (name, directory) = (account_name(name)?, self.fresh_directory().await?);
        let account =
            directory.accounts.get(&name).ok_or_else(|| ApiError::not_found("No account has that name."))?;
        let other_admins =
            directory.accounts.iter().any(|(other, account)| *other != name && account.manages());
        if loses_admin_role && account.manages() && !other_admins {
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
