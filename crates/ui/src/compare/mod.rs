//! Two sessions side by side.

mod picker;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiError, ApiResult, AppState, QueryParams};
use spanledger_model::{Money, SegmentKind, Totals};
use spanledger_query::replay::{ComparedSession, ComparedTurn, Comparison, Gaps, Session, compare_sessions};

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
    let (side, error) = match tokio::join!(load(&state, &page, a), load(&state, &page, b)) {
        (Ok(Some(a)), Ok(Some(b))) => return Ok(render(comparison(&state, &page, &query, [&a, &b]).await?)),
        (Ok(a), Ok(_)) => {
            return Ok(render(picker::picker(&state, &page, if a.is_none() { "a" } else { "b" }).await?));
        }
        (Err(error), _) => ("a", ApiError::from(error)),
        (_, Err(error)) => ("b", ApiError::from(error)),
    };
    if !error.status.is_client_error() {
        return Err(error);
    }
    let mistake = widgets::callout(Tone::Bad, widgets::paragraph(&error.message));
    Ok((error.status, render(div("stack", [mistake, picker::picker(&state, &page, side).await?])))
        .into_response())
}

async fn load(state: &AppState, page: &Page, id: &str) -> spanledger_query::Result<Option<Session>> {
    if id.is_empty() {
        return Ok(None);
    }
    Ok(Some(Session::load(&state.reader, &page.project, id).await?))
}

async fn comparison(
    state: &AppState,
    page: &Page,
    query: &CompareQuery,
    [a, b]: [&Session; 2],
) -> ApiResult<AnyView> {
    let comparison = compare_sessions(&state.reader, [a, b], query.page, query.part_page).await?;
    let charts =
        [(a, b, "A", &comparison.a), (b, a, "B", &comparison.b)].map(|(session, other, letter, compared)| {
            let replay = page.session(&session.id);
            let title = [
                widgets::badge(Tone::Accent, letter),
                widgets::link("clip part-name", &replay, &session.id),
                span("muted clip push", compared.models.join(", ")),
            ];
            div("card", [div("card-head", title), comparison_chart(&session.calls, &other.calls, &replay)])
        });
    let tables = [
        card("Totals", totals_table([a, b], &comparison)),
        card("Input tokens by segment", segments_table(&comparison)),
    ];
    let findings = [("Findings in A", &comparison.a), ("Findings in B", &comparison.b)]
        .map(|(title, side)| card(title, findings(side)));
    let prompts = match &comparison.first_prompt {
        Some(changes) => content::changes(page, changes),
        None => span("muted", "Can't tell: one of the two prompts was not recorded whole."),
    };
    let prompts = card("The first prompt, from A to B", div("card-body", [prompts]));
    let turns = card("Turns", turns(page, &comparison));
    Ok(div("stack", [div("pair", charts), div("pair", tables), div("pair", findings), prompts, turns]))
}

fn card(title: &'static str, body: AnyView) -> AnyView {
    div("card", [div("card-head", [widgets::title(title)]), body])
}

fn form(page: &Page, query: &CompareQuery) -> AnyView {
    let field = |name: &'static str, label: &'static str, value: &str| {
        let change = (!value.is_empty()).then(|| widgets::link("", &page.here().without(name), "Change"));
        view! { <label class="row">{label}<input name=name value=value.to_owned() placeholder="Pick below, or paste an id"/></label>{change} }.into_any()
    };
    let fields = vec![field("a", "A", &query.a), field("b", "B", &query.b)];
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

fn totals_table(sessions: [&Session; 2], comparison: &Comparison) -> AnyView {
    let totals = sessions.map(|session| &session.totals);
    let counted = |name: &str, read: fn(&Totals, Gaps) -> (u64, u64)| {
        let pairs = sessions.map(|session| read(&session.totals, session.gaps()));
        let values = pairs.map(|(known, missing)| (missing == 0).then_some(known as f64));
        row(span("", name), pairs.map(|(known, missing)| format::total_tokens(known, missing)), values)
    };
    let priced = |name: &str, pairs: [(Money, u64); 2]| {
        let values = pairs.map(|(known, missing)| (missing == 0).then_some(known.usd()));
        let text = |(known, missing)| match known == Money::ZERO && missing > 0 {
            true => format::UNKNOWN.to_owned(),
            false => format::total_cost(known, missing),
        };
        row(span("", name), pairs.map(text), values)
    };
    let unsplit = [comparison.a.unsplit_calls, comparison.b.unsplit_calls];
    let (rates, durations) =
        (totals.map(Totals::cache_hit_rate), [comparison.a.duration_ms, comparison.b.duration_ms]);
    let points =
        rates[0].zip(rates[1]).map(|(a, b)| format!("{:+.0} points", (b - a) * 100.0).replace('-', "−"));
    let rows = vec![
        priced("Cost", sessions.map(|side| (side.totals.cost, side.gaps().cost))),
        priced(
            "Avoidable",
            [0, 1].map(|side| (totals[side].avoidable, totals[side].unpriced_calls + unsplit[side])),
        ),
        counted("Calls", |side, _| (side.model_calls, 0)),
        counted("Input tokens", |side, gaps| (side.input_tokens, gaps.input)),
        counted("Output tokens", |side, gaps| (side.output_tokens, gaps.output)),
        cells(
            span("", "Cache hits"),
            rates.map(format::percent),
            points.unwrap_or_else(|| format::UNKNOWN.to_owned()),
        ),
        row(span("", "Duration"), durations.map(format::milliseconds), durations.map(Some)),
        counted("Tool calls", |side, _| (side.tool_calls, 0)),
        counted("Retries", |side, _| (side.retries, 0)),
        counted("Guardrail hits", |side, _| (side.guardrail_hits, 0)),
        counted("Errors", |side, _| (side.errors, 0)),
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
        // What could not be split may hold more of any segment.
        let unsplit = sides.map(|side| {
            if kind == SegmentKind::Unattributed {
                side.totals.calls_without_usage
            } else {
                side.unsplit_calls
            }
        });
        let texts = [0, 1].map(|side| {
            let tokens = format::total_tokens(totals[side].tokens, unsplit[side]);
            totals[side].cost_usd.map_or(tokens.clone(), |cost| format!("{tokens} · {}", format::money(cost)))
        });
        row(
            widgets::segment_name(kind),
            texts,
            [0, 1].map(|side| (unsplit[side] == 0).then_some(totals[side].tokens as f64)),
        )
    };
    widgets::table(&["Segment", "#A", "#B", "#Change"], kinds.into_iter().map(of_kind).collect())
}

fn findings(side: &ComparedSession) -> AnyView {
    let lines = side.findings.iter().map(|finding| {
        let cost = finding.wasted_usd.map(|wasted| span("push cost", format::money(wasted)));
        div("row", [widgets::paragraph(&finding.message)].into_iter().chain(cost))
    });
    let none =
        if side.unsplit_calls == 0 { "None" } else { "None was found, but not every prompt could be read." };
    div("card-body stack", lines.chain(side.findings.is_empty().then(|| span("muted", none))))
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
                    [span("speaker", speaker), content::passage(page, text.as_ref()?, Style::Exact)],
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
