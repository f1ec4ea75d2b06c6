//! Providers' usage and cost exports, and how they differ from what was traced.
//!
//! An upload is kept as its lines. It is compared with the traces when it is read, so late spans and new prices show.

mod bill;
mod causes;
mod cells;
mod compare;
mod exports;
mod lines;
mod overlap;
mod records;
mod report;
#[cfg(test)]
mod tests;

pub use causes::{Cause, CauseKind};
pub use lines::{ExportKind, Provider};
pub use report::{Billed, Reconciliation, Row};
use serde::{Deserialize, Serialize};
use spanledger_cpu::compute;
use spanledger_model::{ContentHash, Project, Timestamp};
use spanledger_store::{Bucket, Selection, StoredDocument};
use utoipa::{IntoParams, ToSchema};

use self::compare::Comparison;
use self::lines::Export;
use crate::{Finance, QueryError, Result};

pub const MAX_INVOICE_BYTES: usize = 64 << 20;
const MAX_NAME_LENGTH: usize = 200;
const INVOICES: &str = "invoices";
const EXPORTS: &str = "invoice_lines";

/// An uploaded export.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Invoice {
    /// The same for files that say the same.
    pub id: String,
    pub name: Option<String>,
    pub provider: Provider,
    pub kind: ExportKind,
    pub from: Timestamp,
    pub to: Timestamp,
    pub uploaded_at: Timestamp,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredInvoice {
    name: Option<String>,
    provider: Provider,
    kind: ExportKind,
    from: Timestamp,
    to: Timestamp,
    uploaded_at: Timestamp,
    warnings: Vec<String>,
}

impl StoredInvoice {
    fn with_id(self, id: String) -> Invoice {
        let Self { name, provider, kind, from, to, uploaded_at, warnings } = self;
        Invoice { id, name, provider, kind, from, to, uploaded_at, warnings }
    }
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct InvoiceFilter {
    /// Only the billed lines of this workspace, or of this project at OpenAI.
    pub workspace: Option<String>,
}

impl Finance {
    /// A file is taken whole or not at all.
    pub async fn add_invoice(&self, project: &Project, name: Option<&str>, file: Vec<u8>) -> Result<Invoice> {
        let (export, warnings) = compute(move || exports::read(&file)).await??;
        let content = serde_json::to_vec(&export).map_err(|error| QueryError::Internal(error.to_string()))?;
        let id = ContentHash::of(project, &content).to_string()[..16].to_owned();
        let name = name
            .map(|name| name.trim().chars().take(MAX_NAME_LENGTH).collect())
            .filter(|name: &String| !name.is_empty());
        let Export { provider, kind, from, to, .. } = export;
        let invoice =
            StoredInvoice { name, provider, kind, from, to, uploaded_at: Timestamp::now(), warnings };
        self.store.documents.put(EXPORTS, Some(project), &id, &export).await?;
        self.store.documents.put(INVOICES, Some(project), &id, &invoice).await?;
        Ok(invoice.with_id(id))
    }

    /// The latest first.
    pub async fn invoices(&self, project: &Project) -> Result<Vec<Invoice>> {
        let documents = self.store.documents.list::<StoredInvoice>(INVOICES, Some(project)).await?;
        let mut invoices: Vec<Invoice> =
            documents.into_iter().map(|StoredDocument { key, value, .. }| value.with_id(key)).collect();
        invoices.sort_by_key(|invoice| std::cmp::Reverse(invoice.uploaded_at));
        Ok(invoices)
    }

    pub async fn delete_invoice(&self, project: &Project, id: &str) -> Result<()> {
        find(&self.invoices(project).await?, id)?;
        self.store.documents.delete(INVOICES, Some(project), id).await?;
        Ok(self.store.documents.delete(EXPORTS, Some(project), id).await?)
    }

    /// One upload, with what the uploads of the other kind say of its time: cost beside usage, or usage beside cost.
    pub async fn reconcile_one(
        &self,
        selection: &Selection,
        id: &str,
        filter: &InvoiceFilter,
    ) -> Result<Reconciliation> {
        let mut invoices = self.invoices(&selection.project).await?;
        let own = find(&invoices, id)?.clone();
        invoices.retain(|other| other.provider == own.provider && other.kind != own.kind);
        let within = Selection {
            from: selection.from.max(Some(own.from)),
            to: Some(selection.to.map_or(own.to, |to| to.min(own.to))),
            ..selection.clone()
        };
        invoices.insert(0, own);
        self.reconcile(&within, invoices, filter).await
    }

    /// All uploads together. Where they overlap, the latest counts.
    pub async fn reconcile_all(
        &self,
        selection: &Selection,
        filter: &InvoiceFilter,
    ) -> Result<Reconciliation> {
        // Only whole days can be compared.
        let from = selection.from.map(|from| Bucket::Day.start_of(from));
        let to = selection.to.map(|to| Bucket::Day.end_of(Timestamp(to.0 - 1)));
        self.reconcile(
            &Selection { from, to, ..selection.clone() },
            self.invoices(&selection.project).await?,
            filter,
        )
        .await
    }

    async fn reconcile(
        &self,
        selection: &Selection,
        mut invoices: Vec<Invoice>,
        filter: &InvoiceFilter,
    ) -> Result<Reconciliation> {
        let wanted = selection.from.unwrap_or(Timestamp::MIN)..selection.to.unwrap_or(Timestamp::MAX);
        invoices.retain(|invoice| invoice.from < wanted.end && wanted.start < invoice.to);
        let ids: Vec<String> = invoices.iter().map(|invoice| invoice.id.clone()).collect();
        let mut stored = self.store.documents.get_many::<Export>(EXPORTS, &selection.project, &ids).await?;
        stored.sort_by_key(|document| ids.iter().position(|id| *id == document.key));
        let mut report = Reconciliation { invoices, ..Reconciliation::default() };
        let mut exports: Vec<Export> = stored.into_iter().map(|document| document.value).collect();
        let workspace = filter.workspace.as_deref().filter(|name| !name.is_empty());
        for export in &mut exports {
            report.workspaces.extend(
                export.lines.iter().map(|(key, _)| key.workspace.clone()).filter(|name| !name.is_empty()),
            );
            export.lines.retain(|(key, _)| {
                wanted.contains(&key.start) && workspace.is_none_or(|name| name == key.workspace)
            });
            (export.from, export.to) = (export.from.max(wanted.start), export.to.min(wanted.end));
        }
        exports.retain(|export| workspace.is_none() || !export.lines.is_empty());
        let (of_anthropic, of_openai) =
            exports.into_iter().partition(|export| export.provider == Provider::Anthropic);
        for exports in [of_anthropic, of_openai] {
            report.rows.extend(self.compare(selection, exports).await?);
        }
        report.add_up();
        Ok(report)
    }

    /// `exports` are of one provider.
    async fn compare(&self, selection: &Selection, exports: Vec<Export>) -> Result<Vec<Row>> {
        let Some(&Export { provider, day_start, .. }) = exports.first() else { return Ok(Vec::new()) };
        let mut traced = Vec::new();
        for (from, to) in overlap::covered_times(&exports) {
            let covered = Selection { from: Some(from), to: Some(to), ..selection.clone() };
            traced.extend(self.store.measures.traced_days(&covered, &provider.to_string(), day_start).await?);
        }
        let (ledger, filter) = (self.ledger.borrow().clone(), selection.filter.clone());
        Ok(compute(move || {
            Comparison { ledger: &ledger, provider, exports: &exports, filter: &filter }.rows(&traced)
        })
        .await?)
    }
}

fn find<'a>(invoices: &'a [Invoice], id: &str) -> Result<&'a Invoice> {
    let missing =
        || QueryError::NotFound(format!("This project has no invoice `{id}`. Check the id and `project`."));
    invoices.iter().find(|invoice| invoice.id == id).ok_or_else(missing)
}
