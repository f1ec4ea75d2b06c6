//! `spanledger keys` and `spanledger accounts`. They go to the database itself, so they work with the server running
//! or stopped, and when nobody can sign in.

use std::io::IsTerminal;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use spanledger_api::access::{Access, AccountChange, Caller, KeyScope, NewAccount, NewKey, Role};
use spanledger_model::Project;

use crate::cli::StorageArguments;
use crate::config::Config;
use crate::storage::Storage;

const BY: &Caller = &Caller::CommandLine;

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
        /// Give the role in this project alone, and none in the others. It can be repeated
        #[arg(long)]
        project: Vec<Project>,
        /// For single sign-on or a sign-in link
        #[arg(long)]
        no_password: bool,
    },
    /// List the accounts
    List,
    /// Change an account's role
    SetRole {
        name: String,
        #[arg(value_parser = one_of::<Role>())]
        role: Role,
        /// In this project alone. It can be repeated
        #[arg(long)]
        project: Vec<Project>,
    },
    /// Print a link that signs in once, within 10 minutes. It needs no password and no provider. Its address comes
    /// from the configuration
    SignInLink { name: String },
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
    with_access(arguments.storage, async |access, _| {
        match arguments.action {
            KeyAction::Add { name, project, scope } => {
                println!("{}", access.create_key(BY, NewKey { name, project, scope }).await?.key)
            }
            KeyAction::Revoke { key_id } => {
                eprintln!("Revoked {}.", access.revoke_key(BY, &key_id).await?.key_id)
            }
            KeyAction::List => {
                for key in access.keys(BY).await? {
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
    with_access(arguments.storage, async |access, server_url| {
        match arguments.action {
            AccountAction::Add { name, role, project, no_password } => {
                let usual = if project.is_empty() { role } else { Role::None };
                let projects = project.into_iter().map(|project| (project, role)).collect();
                let password = (!no_password).then(read_password).transpose()?;
                access.create_account(BY, NewAccount { name, role: usual, projects, password }).await?;
            }
            AccountAction::SetRole { name, role, project } => {
                let change = AccountChange {
                    role: project.is_empty().then_some(role),
                    projects: project.into_iter().map(|project| (project, Some(role))).collect(),
                    password: None,
                };
                eprintln!("{}", access.change_account(BY, &name, change).await?.describe_roles());
            }
            AccountAction::SetPassword { name } => {
                let change = AccountChange { password: Some(read_password()?), ..AccountChange::default() };
                access.change_account(BY, &name, change).await?;
            }
            AccountAction::SignInLink { name } => {
                println!("{server_url}{}", access.make_sign_in_link(&name).await?)
            }
            AccountAction::Remove { name } => access.delete_account(BY, &name).await?,
            AccountAction::List => {
                for account in access.accounts().await? {
                    let own = (!account.projects.is_empty()).then(|| format!("\t{}", account.roles()));
                    let given = account.provider_roles.map(|roles| format!("\tfrom the provider: {roles}"));
                    println!(
                        "{}\t{}{}",
                        account.role,
                        account.name,
                        String::from_iter(own.into_iter().chain(given))
                    );
                }
            }
        }
        Ok(())
    })
    .await
}

async fn with_access(
    flags: StorageArguments,
    action: impl AsyncFnOnce(&Access, &str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let config = Config::load(flags)?;
    let storage = Storage::open_beside_server(&config).await?;
    let server_url =
        config.access.public_url.clone().map_or(format!("http://{}", config.listen), |url| url.0);
    let outcome = action(&Access::open(&storage.store, config.access, false).await?, &server_url).await;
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
