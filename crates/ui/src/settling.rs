//! Says when a project's figures leave traces out, or are being updated.

use leptos::prelude::*;
use spanledger_query::settling::SettlingReport;

use crate::widgets::{self, Tone};
use crate::{Page, format};

/// For lists and dashboards. Nothing while all is well.
pub(crate) fn banner(page: &Page, report: &SettlingReport) -> AnyView {
    let set_aside = (!report.set_aside.is_empty()).then(|| {
        let words = format!(
            "{} could not be settled, so these figures may be too low. ",
            format::plural(report.set_aside.len() as u64, "trace", "traces")
        );
        let target = page.link("/settings").href();
        widgets::callout(
            Tone::Warn,
            view! { <p id="set-aside-note">{words}<a href=target>"See the cause"</a></p> }.into_any(),
        )
    });
    let history = report.history.map(|progress| {
        let percent = progress.done * 100 / progress.total.max(1);
        let words = format!("History is being updated with new prices, rules or dialects: {percent}% is done. Older figures may still change.");
        widgets::callout(Tone::Warn, view! { <p id="history-note">{words}</p> }.into_any())
    });
    (set_aside, history).into_any()
}
