//! Sets up access control, and lends it to the collector.

use std::net::SocketAddr;

use anyhow::{Context, bail};
use spanledger_api::access::{Access, AccessConfig, Caller, NewAccount, Permission, Role};
use spanledger_collector::{BoxFuture, Denied, Gate};
use spanledger_model::Project;
use spanledger_store::Store;

const ADMIN_NAME: &str = "SPANLEDGER_ADMIN_NAME";
const ADMIN_PASSWORD: &str = "SPANLEDGER_ADMIN_PASSWORD";

pub async fn open(store: &Store, config: AccessConfig, addresses: [SocketAddr; 2]) -> anyhow::Result<Access> {
    let exposed = addresses.into_iter().find(|address| !address.ip().to_canonical().is_loopback());
    config.check().map_err(anyhow::Error::msg).context("bad configuration")?;
    let access = Access::open(store, config, exposed.is_none()).await?;
    if let Ok(password) = std::env::var(ADMIN_PASSWORD)
        && access.accounts().await?.is_empty()
    {
        let admin = NewAccount {
            name: std::env::var(ADMIN_NAME).unwrap_or("admin".into()),
            role: Role::Admin,
            projects: Default::default(),
            password: Some(password),
        };
        let admin = access
            .create_account(&Caller::CommandLine, admin)
            .await
            .with_context(|| format!("cannot use {ADMIN_PASSWORD}"))?;
        tracing::info!(name = admin.name, "made the first admin");
    }
    if let Some(address) = exposed
        && !access.is_set_up().await
    {
        bail!(
            "other machines can reach {address}, and there is no access control yet.\n\
             Set {ADMIN_PASSWORD} to make the account `admin`, or first run `spanledger accounts add NAME --role admin`"
        );
    }
    Ok(access)
}

pub struct KeyGate(pub Access);

impl Gate for KeyGate {
    fn admit<'a>(&'a self, authorization: Option<&'a str>) -> BoxFuture<'a, Result<Option<Project>, Denied>> {
        Box::pin(async move {
            let caller = self.0.caller_with_key(authorization).await.ok_or(Denied::Unauthenticated)?;
            caller.may(Permission::Ingest).then(|| caller.project().cloned()).ok_or(Denied::Forbidden)
        })
    }
}
