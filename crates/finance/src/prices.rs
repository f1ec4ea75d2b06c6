//! Prices, aliases and discounts that are edited while the server runs. They apply to all projects.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spanledger_cpu::compute;
use spanledger_ledger::{ConfigError, DatedAlias, Discount, Ledger, ModelPrice, PriceConfig};
use spanledger_model::{ContentHash, Project, Timestamp};
use spanledger_store::{AuditAction, Documents, Store};
use tokio::sync::{Mutex, watch};
use utoipa::ToSchema;

use crate::{Finance, QueryError, Result, invalid};

const COLLECTION: &str = "prices";
const MAX_ENTRIES: usize = 5_000;
const MAX_NAME_LENGTH: usize = 500;
/// How often to look for the edits of other servers.
const SHARED_POLL: Duration = Duration::from_secs(2);
const SETTLER_TIMEOUT: Duration = Duration::from_secs(20);

/// It has the keys of the configuration file's `prices.models`, `prices.dated_aliases` or `prices.discounts`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum PriceEntry {
    Price(Box<ModelPrice>),
    Alias(DatedAlias),
    Discount(Discount),
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedPrice {
    /// The same for entries of one type, name, provider and first day.
    pub id: String,
    /// It comes from the configuration file. An edit with the same id takes its place.
    pub configured: bool,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub entry: PriceEntry,
}

impl PriceEntry {
    /// Its type, its model, its provider and its first day.
    fn identity(&self) -> (&'static str, Option<&str>, Option<&str>, Option<jiff::civil::Date>) {
        match self {
            Self::Price(price) => ("price", Some(&price.name), price.provider.as_deref(), price.since),
            Self::Alias(alias) => ("alias", Some(&alias.name), None, alias.since),
            Self::Discount(discount) => {
                ("discount", discount.model.as_deref(), discount.provider.as_deref(), discount.since)
            }
        }
    }

    fn id(&self) -> String {
        let (kind, model, provider, since) = self.identity();
        let [model, provider] = [model, provider].map(|name| name.unwrap_or_default().trim().to_lowercase());
        let identity = serde_json::json!([kind, model, provider, since]).to_string();
        ContentHash::of(&Project::default(), identity.as_bytes()).to_string()[..16].to_owned()
    }

    /// Its fields that are set, as JSON.
    fn describe(&self) -> String {
        let mut fields = serde_json::json!(self);
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != serde_json::json!([]));
        }
        fields.to_string()
    }

    fn check_names(&self) -> Result<()> {
        let (_, model, provider, _) = self.identity();
        let target = if let Self::Alias(alias) = self { Some(alias.model.as_str()) } else { None };
        let is_name = |name: &str| !name.trim().is_empty() && name.len() <= MAX_NAME_LENGTH;
        if [model, provider, target].into_iter().flatten().all(is_name) {
            return Ok(());
        }
        Err(invalid(format!("Give each model and provider a name of 1 to {MAX_NAME_LENGTH} bytes.")))
    }
}

/// Makes the ledger of the configuration file's prices and the stored edits.
#[derive(Clone)]
pub struct PriceBook {
    documents: Documents,
    configured: Arc<Ledger>,
    /// The edits that `wanted` was made from.
    loaded: Arc<Mutex<Vec<PriceEntry>>>,
    wanted: watch::Sender<Arc<Ledger>>,
}

impl PriceBook {
    pub async fn open(store: &Store, configured: Ledger) -> Result<Self> {
        let configured = Arc::new(configured);
        let wanted = watch::Sender::new(configured.clone());
        let book = Self { documents: store.documents.clone(), configured, loaded: Arc::default(), wanted };
        book.reload().await?;
        Ok(book)
    }

    pub fn ledger(&self) -> watch::Receiver<Arc<Ledger>> {
        self.wanted.subscribe()
    }

    /// For a server that shares its database.
    pub async fn keep_fresh(self) {
        loop {
            tokio::time::sleep(SHARED_POLL).await;
            if let Err(error) = self.reload().await {
                tracing::warn!(%error, "cannot read the edited prices");
            }
        }
    }

    async fn edits(&self) -> Result<Vec<PriceEntry>> {
        Ok(self.documents.list(COLLECTION, None).await?.into_iter().map(|document| document.value).collect())
    }

    async fn reload(&self) -> Result<()> {
        let mut loaded = self.loaded.lock().await;
        let edits = self.edits().await?;
        if edits == *loaded {
            return Ok(());
        }
        let mut usable = edits.clone();
        let ledger = loop {
            // The configuration file may have lost a price since an edit was made, which must not stop the server.
            let error = match self.ledger_with(&usable).await? {
                Ok(ledger) => break ledger,
                Err(error) => error,
            };
            let is_at_fault = |entry: &PriceEntry| match &error {
                ConfigError::UnpricedAlias { alias: name, .. } | ConfigError::DuplicateModel(name) => {
                    entry.identity().1.is_some_and(|own| own.trim().eq_ignore_ascii_case(name))
                }
                _ => false,
            };
            tracing::warn!(%error, "an edited price is ignored");
            usable.remove(usable.iter().position(is_at_fault).ok_or_else(|| invalid(error.to_string()))?);
        };
        self.wanted.send_replace(Arc::new(ledger));
        *loaded = edits;
        Ok(())
    }

    fn configured_entries(&self) -> Vec<PriceEntry> {
        let prices = self.configured.prices();
        let undated = prices.aliases.iter().map(|(name, model)| DatedAlias {
            name: name.clone(),
            model: model.clone(),
            since: None,
        });
        let aliases = undated.chain(prices.dated_aliases.iter().cloned()).map(PriceEntry::Alias);
        let models = prices.models.iter().map(|price| PriceEntry::Price(Box::new(price.clone())));
        models.chain(aliases).chain(prices.discounts.iter().cloned().map(PriceEntry::Discount)).collect()
    }

    fn entries_with(&self, edits: &[PriceEntry]) -> Vec<ListedPrice> {
        let listed = |configured, entry: PriceEntry| ListedPrice { id: entry.id(), configured, entry };
        let edited: Vec<ListedPrice> = edits.iter().map(|entry| listed(false, entry.clone())).collect();
        let mut entries: Vec<ListedPrice> =
            self.configured_entries().into_iter().map(|entry| listed(true, entry)).collect();
        entries.retain(|entry| edited.iter().all(|edit| edit.id != entry.id));
        entries.extend(edited);
        entries
    }

    async fn ledger_with(&self, edits: &[PriceEntry]) -> Result<Result<Ledger, ConfigError>> {
        let mut prices = PriceConfig::default();
        for listed in self.entries_with(edits) {
            match listed.entry {
                PriceEntry::Price(price) => prices.models.push(*price),
                PriceEntry::Alias(alias) => prices.dated_aliases.push(alias),
                PriceEntry::Discount(discount) => prices.discounts.push(discount),
            }
        }
        let configured = self.configured.clone();
        Ok(compute(move || configured.with_prices(prices)).await?)
    }
}

impl Finance {
    /// By type and name.
    pub async fn prices(&self) -> Result<Vec<ListedPrice>> {
        let mut entries = self.prices.entries_with(&self.prices.edits().await?);
        entries.sort_by(|left, right| left.entry.identity().cmp(&right.entry.identity()));
        Ok(entries)
    }

    /// It replaces an entry with the same id. Past calls are then priced again in the background.
    pub async fn put_price(&self, author: &str, entry: PriceEntry) -> Result<ListedPrice> {
        entry.check_names()?;
        if let PriceEntry::Discount(discount) = &entry {
            self.check_reach(discount)?;
        }
        let id = entry.id();
        self.change_price(author, &id, Some(&entry)).await?;
        Ok(ListedPrice { id, configured: false, entry })
    }

    /// A mistyped name would discount nothing, and nobody would notice.
    fn check_reach(&self, discount: &Discount) -> Result<()> {
        let ledger = self.prices.wanted.borrow().clone();
        let is_priced = |model: &&String| !model.contains('*') && ledger.has_price(model, Timestamp::now());
        if let Some(model) = discount.model.as_ref().filter(|model| !is_priced(model)) {
            return Err(invalid(format!(
                "`{model}` has no price to discount. Give one model's whole name, or only a provider."
            )));
        }
        match discount.provider.as_ref().filter(|provider| !ledger.knows_provider(provider)) {
            Some(provider) => {
                Err(invalid(format!("No price names the provider `{provider}`. Check its spelling.")))
            }
            None => Ok(()),
        }
    }

    pub async fn delete_price(&self, author: &str, id: &str) -> Result<()> {
        self.change_price(author, id, None).await
    }

    async fn change_price(&self, author: &str, id: &str, entry: Option<&PriceEntry>) -> Result<()> {
        let book = &self.prices;
        let _lock = self.store.locks.lock(&Project::default(), &[COLLECTION.to_owned()]).await?;
        let (known, mut edits): (Vec<_>, Vec<_>) =
            book.edits().await?.into_iter().partition(|edit| edit.id() == id);
        if entry.is_none() && known.is_empty() {
            let message = "There is no such edit. An entry of the configuration file is removed there.";
            return Err(QueryError::NotFound(message.into()));
        }
        if edits.len() >= MAX_ENTRIES {
            return Err(invalid(format!("There are {MAX_ENTRIES} edits, which is the most. Delete some.")));
        }
        edits.extend(entry.cloned());
        book.ledger_with(&edits).await?.map_err(|error| in_words_of_the_form(&error, entry.is_none()))?;
        match entry {
            Some(entry) => book.documents.put(COLLECTION, None, id, entry).await?,
            None => book.documents.delete(COLLECTION, None, id).await?,
        }
        let action = if entry.is_some() { AuditAction::PriceSet } else { AuditAction::PriceDeleted };
        self.store
            .audit
            .record(
                author,
                action,
                None,
                &entry.or(known.first()).map(PriceEntry::describe).unwrap_or_default(),
            )
            .await;
        book.reload().await?;
        // Once settling has it, the status says "not settled" until history has the new prices.
        let mut in_use = self.ledger.clone();
        let is_new = |ledger: &Arc<Ledger>| ledger.fingerprint() == book.wanted.borrow().fingerprint();
        let _ = tokio::time::timeout(SETTLER_TIMEOUT, in_use.wait_for(is_new)).await;
        Ok(())
    }
}

fn in_words_of_the_form(error: &ConfigError, is_deletion: bool) -> QueryError {
    invalid(match error {
        ConfigError::UnpricedAlias { alias, .. } if is_deletion => {
            format!("The alias `{alias}` needs this price. Delete the alias first.")
        }
        ConfigError::UnpricedAlias { target, .. } => {
            format!("`{target}` has no price. Check its name, or give it a price first.")
        }
        ConfigError::PriceOutOfRange(_) => {
            "Give prices in US dollars per million tokens, from 0 to 1,000,000.".into()
        }
        ConfigError::DuplicateModel(name) => {
            format!(
                "`{name}` has a price for this provider and day already, under another spelling. Delete that one."
            )
        }
        ConfigError::DiscountOutOfRange(_) => "Give the discount as a percentage from 0 to 100.".into(),
        ConfigError::DiscountOfNothing => "Name the provider or the model that the discount is for.".into(),
        other => other.to_string(),
    })
}
