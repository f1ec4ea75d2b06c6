//! What `/metrics` says of settling.

use std::sync::LazyLock;

use prometheus::{
    Histogram, IntCounter, IntCounterVec, register_histogram, register_int_counter, register_int_counter_vec,
};

use crate::SettleError;

const VALID: &str = "the name and the labels are constants";

pub(crate) static PASS_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    register_histogram!("spanledger_settle_pass_seconds", "How long passes took.").expect(VALID)
});

pub(crate) static TRACES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "spanledger_settle_traces_total",
        "Traces that this server has settled.",
        &["queue"]
    )
    .expect(VALID)
});

pub(crate) static LOADED_SPANS: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!("spanledger_settle_loaded_spans_total", "Spans that passes have worked on.")
        .expect(VALID)
});

pub(crate) static REREAD_SPANS: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!(
        "spanledger_reread_spans_total",
        "Stored spans that newer dialects read differently."
    )
    .expect(VALID)
});

static FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("spanledger_settle_failures_total", "Failures of settling.", &["step", "cause"])
        .expect(VALID)
});

pub(crate) fn count_failure(step: &str, error: &SettleError) {
    let cause = if error.is_lease_lost() { "lease_lost" } else { error.cause().into() };
    FAILURES.with_label_values(&[step, cause]).inc();
}
