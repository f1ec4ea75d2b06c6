//! The list from which a side of a comparison is picked.

use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState};
use spanledger_query::SelectionParams;
use spanledger_query::lists::{self, PageParams, SessionRow};

use crate::filter_box::{filter_box, refusal};
use crate::widgets::{self, div, span};
use crate::{Page, format};

const HEADINGS: [&str; 6] = ["Last active", "Session", "Service", "#Calls", "#Cost", "#Pick"];

/// `side` is the parameter that it sets.
pub(super) async fn picker(state: &AppState, page: &Page, side: &str) -> ApiResult<AnyView> {
    let wanted = SelectionParams { q: page.parameter("q").map(str::to_owned), ..SelectionParams::default() };
    let body = match wanted.selection(&page.project) {
        Err(error) => refusal(page, &ApiError::from(error)),
        Ok(selection) => {
            let listed = lists::sessions(&state.reader, &selection, &PageParams::default()).await?;
            let other = page.parameter(if side == "a" { "b" } else { "a" });
            let sessions = listed.items.iter().filter(|session| Some(session.session_id.as_str()) != other);
            let rows: Vec<AnyView> = sessions.map(|session| row(page, side, session)).collect();
            let more = listed
                .next_cursor
                .map(|_| div("pager", [span("muted", "These are the newest. Filter to find others.")]));
            match rows.is_empty() {
                true => widgets::empty("No session to pick", "Change the filter, or paste an id above."),
                false => (widgets::table(&HEADINGS, rows), more).into_any(),
            }
        }
    };
    let title = widgets::title(format!("Pick session {}", side.to_uppercase()));
    Ok(div("card picker", [div("card-head", [title, filter_box(page)]), body]))
}

fn row(page: &Page, side: &str, session: &SessionRow) -> AnyView {
    let (summary, target) = (&session.summary, page.here().with(side, &session.session_id));
    let title = format::excerpt(summary.question.as_deref().unwrap_or(&summary.name), 200);
    let about = [&session.session_id].into_iter().chain(&summary.user_id).chain(&summary.models);
    let about: Vec<&str> = about.map(String::as_str).collect();
    view! {
        <tr data-row="">
            <td class="nowrap muted">{widgets::day_and_clock(session.last_trace_time)}</td>
            <td class="subject">{div("clip", [span("", title)])}{div("clip muted", [span("", about.join(" · "))])}</td>
            <td class="clip service">{summary.service.clone()}</td>
            <td class="number">{format::count(summary.totals.model_calls)}</td>
            <td class="number">{widgets::total_cost(summary.totals.cost_usd, summary.totals.unpriced_calls)}</td>
            <td class="number">{widgets::link("button small", &target, format!("Pick as {}", side.to_uppercase()))}</td>
        </tr>
    }
    .into_any()
}
