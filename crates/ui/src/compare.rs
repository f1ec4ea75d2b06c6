//! Two sessions side by side.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiResult, AppState, QueryParams};
use spanledger_model::{Money, SegmentKind, Totals};
use spanledger_query::QueryError;
use spanledger_query::replay::{ComparedSession, ComparedTurn, Comparison, Session, compare_sessions};

use crate::content::{self, Style};
use crate::replay::comparison_chart;
use crate::widgets::{self, Tone, div, span};
use crate::{Page, Section, format};

pub(crate) fn routes() -> Router<AppState> {
    Router::new().route("/compare", get(compare_page))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CompareQuery {
    a: String,
    b: String,
    page: Option<usize>,
    part_page: Option<usize>,
}

async fn compare_page(
    State(state): State<AppState>,
    page: Page,
    QueryParams(query): QueryParams<CompareQuery>,
) -> ApiResult<Response> {
    let render = |body| {
        let assets = ["content.css", "replay.css", "compare.css"];
        page.render(
            Section::Sessions,
            "Compare sessions",
            &assets,
            div("stack compare", [form(&page, &query), body]),
        )
    };
    let (a, b) = (query.a.trim(), query.b.trim());
    if a.is_empty() || b.is_empty() {
        return Ok(render(widgets::empty(
            "Choose two sessions",
            "Paste the id of each. A session's page has a button that copies its id.",
        )));
    }
    let (a, b) = match tokio::try_join!(
        Session::load(&state.reader, &page.project, a),
        Session::load(&state.reader, &page.project, b)
    ) {
        Err(QueryError::NotFound(message)) => {
            let mut response = render(widgets::empty("No such session", &message));
            *response.status_mut() = StatusCode::NOT_FOUND;
            return Ok(response);
        }
        sessions => sessions?,
    };
    let comparison = compare_sessions(&state.reader, [&a, &b], query.page, query.part_page).await?;
    let charts = [(&a, &b, "A", &comparison.a), (&b, &a, "B", &comparison.b)].map(
        |(session, other, letter, compared)| {
            let replay = page.session(&session.id);
            let title = [
                widgets::badge(Tone::Accent, letter),
                widgets::link("clip part-name", &replay, &session.id),
                span("muted clip push", compared.models.join(", ")),
            ];
            div("card", [div("card-head", title), comparison_chart(&session.calls, &other.calls, &replay)])
        },
    );
    let tables = [
        card("Totals", totals_table([&a.totals, &b.totals], &comparison)),
        card("Input tokens by segment", segments_table(&comparison)),
    ];
    let findings = [("Findings in A", &comparison.a), ("Findings in B", &comparison.b)]
        .map(|(title, side)| card(title, findings(side)));
    let prompts = comparison.first_prompt.as_ref().map(|changes| {
        card("The first prompt, from A to B", div("card-body", [content::changes(&page, changes)]))
    });
    let sections =
        [div("pair", charts), div("pair", tables), div("pair", findings)].into_iter().chain(prompts);
    Ok(render(div("stack", sections.chain([card("Turns", turns(&page, &comparison))]))))
}

fn card(title: &'static str, body: AnyView) -> AnyView {
    div("card", [div("card-head", [widgets::title(title)]), body])
}

fn form(page: &Page, query: &CompareQuery) -> AnyView {
    let field = |name: &'static str, label: &'static str, value: &str, takes_focus: bool| {
        view! { <label class="row">{label}<input name=name value=value.to_owned() placeholder="Session id" required=true autofocus=takes_focus/></label> }.into_any()
    };
    let fields = vec![field("a", "A", &query.a, false), field("b", "B", &query.b, query.b.is_empty())];
    let swapped =
        widgets::link("button quiet", &page.link("/compare").with("a", &query.b).with("b", &query.a), "Swap");
    view! {
        <form class="row" action="/compare">
            <h1>"Compare sessions"</h1>
            {page.link("/compare").hidden_fields()} {span("push", "")} {fields}
            <button class="button primary">"Compare"</button>
            {swapped}
        </form>
    }
    .into_any()
}

/// `values` are `None` where they are unknown or partial, so that no change is claimed.
fn row(name: AnyView, texts: [String; 2], values: [Option<f64>; 2]) -> AnyView {
    let change = match values {
        [Some(a), Some(b)] if a == b => "same".to_owned(),
        [Some(a), Some(b)] if a > 0.0 => {
            format!("{}{}", if b > a { "+" } else { "−" }, format::percent(Some((b - a).abs() / a)))
        }
        [Some(_), Some(_)] => "new".to_owned(),
        _ => format::UNKNOWN.to_owned(),
    };
    cells(name, texts, change)
}

fn cells(name: AnyView, texts: [String; 2], change: String) -> AnyView {
    let cell = |text: String| view! { <td class="number">{text}</td> }.into_any();
    let cells: Vec<AnyView> = texts.into_iter().chain([change]).map(cell).collect();
    view! { <tr><td>{name}</td>{cells}</tr> }.into_any()
}

fn totals_table(totals: [&Totals; 2], comparison: &Comparison) -> AnyView {
    let counted = |name: &str, read: fn(&Totals) -> (u64, u64)| {
        let pairs = totals.map(read);
        let values = pairs.map(|(known, missing)| (missing == 0).then_some(known as f64));
        row(span("", name), pairs.map(|(known, missing)| format::total_tokens(known, missing)), values)
    };
    let priced = |name: &str, read: fn(&Totals) -> Money| {
        let values = totals.map(|side| (side.unpriced_calls == 0).then_some(read(side).usd()));
        row(span("", name), totals.map(|side| format::total_cost(read(side), side.unpriced_calls)), values)
    };
    let (rates, durations) =
        (totals.map(Totals::cache_hit_rate), [comparison.a.duration_ms, comparison.b.duration_ms]);
    let points =
        rates[0].zip(rates[1]).map(|(a, b)| format!("{:+.0} points", (b - a) * 100.0).replace('-', "−"));
    let rows = vec![
        priced("Cost", |side| side.cost),
        priced("Avoidable", |side| side.avoidable),
        counted("Calls", |side| (side.model_calls, 0)),
        counted("Input tokens", |side| (side.input_tokens, side.calls_without_usage)),
        counted("Output tokens", |side| (side.output_tokens, side.calls_without_usage)),
        cells(
            span("", "Cache hits"),
            rates.map(format::percent),
            points.unwrap_or_else(|| format::UNKNOWN.to_owned()),
        ),
        row(span("", "Duration"), durations.map(format::milliseconds), durations.map(Some)),
        counted("Tool calls", |side| (side.tool_calls, 0)),
        counted("Retries", |side| (side.retries, 0)),
        counted("Guardrail hits", |side| (side.guardrail_hits, 0)),
        counted("Errors", |side| (side.errors, 0)),
    ];
    widgets::table(&["Measure", "#A", "#B", "#Change"], rows)
}

fn segments_table(comparison: &Comparison) -> AnyView {
    let sides = [&comparison.a, &comparison.b];
    let kinds: std::collections::BTreeSet<SegmentKind> =
        sides.iter().flat_map(|side| &side.segments).map(|total| total.kind).collect();
    let of_kind = |kind: SegmentKind| {
        let totals = sides
            .map(|side| side.segments.iter().find(|total| total.kind == kind).copied().unwrap_or_default());
        let texts = totals.map(|total| match total.cost_usd {
            Some(cost) => format!("{} · {}", format::count(total.tokens), format::money(cost)),
            None => format::count(total.tokens),
        });
        row(widgets::segment_name(kind), texts, totals.map(|total| Some(total.tokens as f64)))
    };
    widgets::table(&["Segment", "#A", "#B", "#Change"], kinds.into_iter().map(of_kind).collect())
}

fn findings(side: &ComparedSession) -> AnyView {
    let lines = side.findings.iter().map(|finding| {
        let cost = finding.wasted_usd.map(|wasted| span("push cost", format::money(wasted)));
        div("row", [widgets::paragraph(&finding.message)].into_iter().chain(cost))
    });
    div("card-body stack", lines.chain(side.findings.is_empty().then(|| span("muted", "None"))))
}

fn turns(page: &Page, comparison: &Comparison) -> AnyView {
    let turn = |number: usize, turn: Option<&ComparedTurn>| {
        let Some(turn) = turn else { return div("compared-turn", []) };
        let facts = [
            format!("Turn {number}"),
            format::plural(turn.model_calls, "call", "calls"),
            format::total_cost(turn.cost_usd, turn.unpriced_calls),
        ];
        let texts = [("message user", "User", &turn.question), ("message", "Answer", &turn.answer)]
            .into_iter()
            .filter_map(|(class, speaker, text)| {
                Some(div(
                    class,
                    [span("speaker", speaker), content::passage(page, text.as_ref()?, Style::Formatted)],
                ))
            });
        div("compared-turn", [div("turn", facts.map(|text| span("", text)))].into_iter().chain(texts))
    };
    let (paging, a, b) = (comparison.turn_paging, &comparison.a.turns, &comparison.b.turns);
    let pairs = paging
        .range()
        .enumerate()
        .map(|(place, index)| div("pair", [turn(index + 1, a.get(place)), turn(index + 1, b.get(place))]));
    div("turns", pairs.chain(widgets::pager(paging, "turns", &page.here(), "page")))
}
