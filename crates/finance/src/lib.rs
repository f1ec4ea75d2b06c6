//! The providers' invoices beside what was traced, and the prices that users edit.

mod invoices;
mod prices;

use std::sync::Arc;

pub use invoices::{
    Billed, Cause, CauseKind, ExportKind, Invoice, InvoiceFilter, MAX_INVOICE_BYTES, Provider,
    Reconciliation, Row,
};
pub use prices::{ListedPrice, PriceBook, PriceEntry};
use spanledger_ledger::Ledger;
pub use spanledger_ledger::{DatedAlias, Discount, ModelPrice};
use spanledger_query::{QueryError, Result};
use spanledger_store::Store;
use tokio::sync::watch;

#[derive(Clone)]
pub struct Finance {
    store: Store,
    prices: PriceBook,
    /// The one that settling uses.
    ledger: watch::Receiver<Arc<Ledger>>,
}

impl Finance {
    pub fn new(store: Store, prices: PriceBook, ledger: watch::Receiver<Arc<Ledger>>) -> Self {
        Self { store, prices, ledger }
    }
}

fn invalid(message: impl Into<String>) -> QueryError {
    QueryError::Invalid(message.into())
}
