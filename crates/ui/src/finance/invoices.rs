//! Why the invoice differs: the uploads, and billed beside traced.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::access::Permission;
use spanledger_api::{ApiResult, AppState};
use spanledger_finance::{Cause, CauseKind, Invoice, InvoiceFilter, Reconciliation, Row};
use spanledger_model::Money;
use spanledger_query::{Measure, Source};

use super::{Framed, Tab, csv_link, signed};
use crate::evals::parts::{block, card, hint, padded, paged, table, text};
use crate::forms::{self, Fields, hidden};
use crate::lists::drill_down;
use crate::shell::Flash;
use crate::widgets::{self, Tone, span, stat};
use crate::{Page, format};

const ADVICE: &str = "Upload OpenAI's or Anthropic's usage export and cost export, as CSV or as the JSON of their admin APIs. With both, grouped by model, most of a gap can be explained.";

pub async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let page = page.writable_with(Permission::EditCosts);
    let framed = Framed::new(&state, &page, Tab::Invoices, "Invoices", Some("all")).await?;
    let invoices = state.finance.invoices(&page.project).await?;
    let content = async {
        if invoices.is_empty() {
            return Ok(vec![block("card", vec![widgets::empty("No invoice yet", ADVICE)])]);
        }
        let selection = framed.wanted.selection(&page.project)?;
        let filter = InvoiceFilter { workspace: page.parameter("workspace").map(str::to_owned) };
        let (report, download) = match page.parameter("id") {
            Some(id) => (
                state.finance.reconcile_one(&selection, id, &filter).await?,
                page.link("/api/v1/invoices").segment(id),
            ),
            None => {
                (state.finance.reconcile_all(&selection, &filter).await?, page.link("/api/v1/reconciliation"))
            }
        };
        let download = csv_link(framed.selecting(download).with_some("workspace", filter.workspace));
        let mut content = vec![scope(&page, &report)];
        if report.rows.is_empty() {
            content.push(block(
                "card",
                vec![widgets::empty("No upload covers this time", "Choose a longer time.")],
            ));
        } else {
            content.extend([figures(&report), causes(&page, &report), days(&page, &report.rows, download)]);
        }
        content.push(uploads(&page, &invoices));
        Ok(content)
    };
    let content = content.await;
    framed.render(vec![upload_form(&page)], ().into_any(), content)
}

pub async fn delete(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    state.finance.delete_invoice(&page.project, fields.text("id")).await?;
    Ok(Flash::new("The upload is deleted.").shown_at(&page.link("/finance/invoices")))
}

/// `finance.js` sends the files.
fn upload_form(page: &Page) -> AnyView {
    let form = view! {
        <form id="upload" class="row wrap" action=page.link("/finance/invoices").href()>
            <input type="file" name="file" multiple=true required=true aria-label="Usage or cost exports"/>
            <button class="button primary">"Upload"</button>
        </form>
    };
    page.for_writers(form.into_any())
}

fn name_of(invoice: &Invoice) -> String {
    invoice.name.clone().unwrap_or_else(|| format!("{} {}", invoice.provider.title(), invoice.kind))
}

fn scope(page: &Page, report: &Reconciliation) -> AnyView {
    let one = report.invoices.first().filter(|_| page.parameter("id").is_some()).map(|invoice| {
        (
            span("", format!("Only {}. ", name_of(invoice))),
            widgets::link("", &page.here().without_all(&["id", "offset"]), "Show all uploads"),
        )
            .into_any()
    });
    let choice = |name: Option<&String>| {
        let target = page.here().without("offset").with_some("workspace", name);
        (
            name.map_or("All workspaces".into(), Clone::clone),
            target,
            page.parameter("workspace") == name.map(String::as_str),
        )
    };
    let workspaces = (report.workspaces.len() > 1 || page.parameter("workspace").is_some()).then(|| {
        widgets::choices(
            "switch wrap",
            "Workspace",
            [None].into_iter().chain(report.workspaces.iter().map(Some)).map(choice),
        )
    });
    block("row wrap", one.into_iter().chain(workspaces).collect())
}

fn figures(report: &Reconciliation) -> AnyView {
    let unknown = report.rows.iter().any(|row| row.billed.cost_usd.is_none());
    let basis = match (unknown, report.billed_is_estimate) {
        (true, _) => Some(text("without the rows of unknown cost")),
        (_, true) => Some(text("partly billed tokens at our prices")),
        _ => None,
    };
    let unexplained = report.causes.iter().find(|cause| cause.kind == CauseKind::Unexplained);
    let share = (report.billed_usd > Money::ZERO).then(|| {
        text(format!(
            "{} of the bill",
            format::percent(Some(report.gap_usd.usd().abs() / report.billed_usd.usd()))
        ))
    });
    let tiles = vec![
        stat("Billed", format::money(report.billed_usd), basis),
        stat("Traced", format::money(report.traced_usd), None),
        stat("Billed less traced", signed(report.gap_usd), share),
        stat("Unexplained", unexplained.map_or(format::money(Money::ZERO), amount), None),
    ];
    block("stats", tiles)
}

fn amount(cause: &Cause) -> String {
    let about = if cause.is_estimate { "about " } else { "" };
    cause.usd.map_or(format::UNKNOWN.to_owned(), |usd| format!("{about}{}", signed(usd)))
}

/// Less is the rounding of each call's cost.
fn is_noticeable(rounding: Money) -> bool {
    rounding.usd().abs() >= 0.0005
}

fn causes(page: &Page, Reconciliation { causes, rounding_usd, .. }: &Reconciliation) -> AnyView {
    if causes.is_empty() {
        return widgets::callout(Tone::Good, widgets::paragraph("The traces agree with the invoice."));
    }
    let row = |cause: &Cause| {
        let link = match cause.kind {
            CauseKind::Price => Some(widgets::link(
                "nowrap",
                &page.link("/finance/prices").with("type", "discount"),
                "Edit prices",
            )),
            CauseKind::CallsWithoutUsage | CauseKind::MissingCacheCounts if page.may(Permission::Read) => {
                Some(widgets::link("nowrap", &page.link("/libraries"), "Open Libraries"))
            }
            _ => None,
        };
        let fix = view! { <p class="muted">{widgets::prose(cause.fix)}" "{link}</p> }.into_any();
        vec![block("nowrap", vec![widgets::strong(cause.kind.title())]), text(amount(cause)), fix]
    };
    let rounding = is_noticeable(*rounding_usd).then(|| {
        let reason = "Anthropic's CSV rounds each line to cents. Its API's JSON doesn't.";
        vec![widgets::strong("Rounding"), text(signed(*rounding_usd)), span("muted", reason)]
    });
    card(
        "Why they differ",
        Vec::new(),
        table(&["Cause", "#Billed less traced", "Fix"], causes.iter().map(row).chain(rounding)),
    )
}

fn days(page: &Page, rows: &[Row], download: AnyView) -> AnyView {
    let (shown, mut tools) = paged(page, rows);
    tools.push(download);
    let pair = |billed: Option<u64>, traced: Option<u64>| {
        let [billed, traced] = [billed, traced].map(|count| count.map_or("–".into(), format::compact));
        text(format!("{billed} / {traced}"))
    };
    let row = |row: &Row| {
        let (billed, traced) = (&row.billed, &row.traced);
        let sessions = drill_down::link(page, &row.q, Source::Calls, Measure::Cost, None)
            .with("from", row.from)
            .with("to", row.to);
        let cause = |cause: &Cause| {
            view! { <p>{widgets::strong(amount(cause))}" "{cause.kind.title()}". "{span("muted", cause.message.clone())}</p> }.into_any()
        };
        vec![
            span("nowrap", row.day.clone()),
            span(
                "nowrap",
                row.model.clone().unwrap_or_else(|| format!("{}, no model named", row.provider.title())),
            ),
            text(billed.cost_usd.map_or(format::UNKNOWN.into(), |cost| {
                format!("{}{}", if billed.cost_is_estimate { "≈ " } else { "" }, format::money(cost))
            })),
            super::linked_cost(page, traced.cost_usd, traced.unpriced_calls, Some(sessions)),
            pair(billed.model_calls, Some(traced.model_calls)),
            pair(billed.usage.input_tokens, traced.usage.input_tokens),
            pair(billed.usage.output_tokens, traced.usage.output_tokens),
            if row.causes.is_empty() {
                span(
                    "muted",
                    if is_noticeable(row.rounding_usd) { "Within the rounding." } else { "They agree." },
                )
            } else {
                block("causes", row.causes.iter().map(cause).collect())
            },
        ]
    };
    let headings = ["Day", "Model", "#Billed", "#Traced", "#Requests", "#Input", "#Output", "Causes"];
    let key = padded(vec![hint(
        "Counts are billed / traced. ≈ marks billed tokens at our prices, where no cost export covers the day.",
    )]);
    card("By day and model", tools, (table(&headings, shown.iter().map(row)), key).into_any())
}

fn uploads(page: &Page, invoices: &[Invoice]) -> AnyView {
    let row = |invoice: &Invoice| {
        let day = |time: spanledger_model::Timestamp| time.to_jiff().strftime("%Y-%m-%d").to_string();
        let here = page.link("/finance/invoices");
        vec![
            widgets::link("", &here.clone().with("id", &invoice.id), name_of(invoice)),
            span("nowrap", format!("{} {}", invoice.provider.title(), invoice.kind)),
            span(
                "nowrap",
                format!("{} to {}", day(invoice.from), day(spanledger_model::Timestamp(invoice.to.0 - 1))),
            ),
            widgets::time_ago(invoice.uploaded_at),
            span("muted", invoice.warnings.join(" ")),
            forms::destructive(
                page,
                "Delete",
                &here,
                format!("Delete {}?", name_of(invoice)),
                vec![hidden("id", &invoice.id)],
            ),
        ]
    };
    let rule = vec![span("muted", "Where uploads overlap, the latest counts.")];
    card(
        "Uploads",
        rule,
        table(&["File", "Export", "Covers", "Uploaded", "Notes", "#Actions"], invoices.iter().map(row)),
    )
}
