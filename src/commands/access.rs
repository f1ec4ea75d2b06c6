//! `spanledger keys` and `spanledger accounts`. They go to the database itself, so they work with the server running
//! or stopped, and when nobody can sign in.

use std::io::IsTerminal;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use spanledger_api::access::{Access, KeyScope, NewAccount, NewKey, Role};
use spanledger_model::Project;

use crate::cli::StorageArguments;
use crate::config::Config;
use crate::storage::Storage;

#[derive(Args)]
pub struct AccessArguments<Action: Subcommand> {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    storage: StorageArguments,
}

#[derive(Subcommand)]
pub enum KeyAction {
    /// Make a key and print it. It cannot be shown again
    Add {
        /// What the key is for
        name: String,
        #[arg(long, default_value = "default")]
        project: Project,
        #[arg(long, default_value = "ingest", value_parser = one_of::<KeyScope>())]
        scope: KeyScope,
    },
    /// List the keys of all projects
    List,
    /// Revoke a key, by the id that `list` shows
    Revoke { key_id: String },
}

#[derive(Subcommand)]
pub enum AccountAction {
    /// Make an account. The password is asked for, or read from standard input
    Add {
        name: String,
        #[arg(long, default_value = "member", value_parser = one_of::<Role>())]
        role: Role,
    },
    /// List the accounts
    List,
    /// Change an account's role
    SetRole {
        name: String,
        #[arg(value_parser = one_of::<Role>())]
        role: Role,
    },
    /// Change an account's password, and sign it out everywhere
    SetPassword { name: String },
    /// Delete an account
    Remove { name: String },
}

fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

pub async fn keys(arguments: AccessArguments<KeyAction>) -> anyhow::Result<()> {
    with_access(arguments.storage, async |access| {
        match arguments.action {
            KeyAction::Add { name, project, scope } => {
                println!("{}", access.create_key(NewKey { name, project, scope }).await?.key)
            }
            KeyAction::Revoke { key_id } => {
                eprintln!("Revoked {}.", access.revoke_key(&key_id).await?.key_id)
            }
            KeyAction::List => {
                for key in access.keys().await? {
                    let state = if key.revoked_time.is_some() { "revoked" } else { "active" };
                    println!("{}\t{state}\t{}\t{}\t{}", key.key_id, key.scope, key.project, key.name);
                }
            }
        }
        Ok(())
    })
    .await
}

pub async fn accounts(arguments: AccessArguments<AccountAction>) -> anyhow::Result<()> {
    with_access(arguments.storage, async |access| {
        match arguments.action {
            AccountAction::Add { name, role } => {
                drop(access.create_account(NewAccount { name, role, password: read_password()? }).await?)
            }
            AccountAction::SetRole { name, role } => {
                drop(access.change_account(&name, Some(role), None).await?)
            }
            AccountAction::SetPassword { name } => {
                drop(access.change_account(&name, None, Some(read_password()?)).await?)
            }
            AccountAction::Remove { name } => access.delete_account(&name).await?,
            AccountAction::List => access
                .accounts()
                .await?
                .iter()
                .for_each(|account| println!("{}\t{}", account.role, account.name)),
        }
        Ok(())
    })
    .await
}

async fn with_access(
    flags: StorageArguments,
    action: impl AsyncFnOnce(&Access) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let config = Config::load(flags)?;
    let storage = Storage::open_beside_server(&config).await?;
    let outcome = action(&Access::open(storage.store.documents.clone(), config.access, false).await?).await;
    if outcome.is_ok() && !storage.runs_engine() {
        // So that a running server knows of the change when this command returns.
        tokio::time::sleep(Access::PROPAGATION).await;
    }
    storage.close().await;
    outcome
}

fn read_password() -> anyhow::Result<String> {
    if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str("Password: ")?;
        return Ok(terminal.read_secure_line()?);
    }
    std::io::stdin().lines().next().transpose()?.context("no password came on standard input")
}
