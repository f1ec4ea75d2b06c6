//! What `/metrics` says of the database.

use std::sync::LazyLock;

use prometheus::{HistogramVec, IntCounterVec, register_histogram_vec, register_int_counter_vec};

const VALID: &str = "the name and the labels are constants";

pub(crate) static STATEMENT_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    register_histogram_vec!(
        "spanledger_database_statement_seconds",
        "How long statements took.",
        &["operation"]
    )
    .expect(VALID)
});

pub(crate) static ERRORS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "spanledger_database_errors_total",
        "Statements that failed.",
        &["operation", "kind"]
    )
    .expect(VALID)
});

pub(crate) static READ_WAIT_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    register_histogram_vec!(
        "spanledger_read_wait_seconds",
        "How long reads waited for their share of memory.",
        &["share"]
    )
    .expect(VALID)
});
