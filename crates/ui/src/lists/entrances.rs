use axum::extract::State;
use axum::response::Redirect;
use spanledger_api::access::Permission;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::filter::{Expression, Term};
use spanledger_model::{Filter, Timestamp};
use spanledger_query::dashboards;
use spanledger_query::lists::{self, Jump};

use crate::dashboards::frame::default_range;
use crate::shell::DEMO_PROJECT;
use crate::{Link, Page};

/// The sessions of the project. When the URL names none, that is the only one with traces, or one that the caller may see.
pub(super) async fn home(State(state): State<AppState>, page: Page) -> ApiResult<Redirect> {
    let (caller, mut project) = (page.caller()?, page.project.clone());
    if page.parameter("project").is_none() {
        let projects = caller.projects(&state).await?;
        let used: Vec<_> = projects.iter().filter(|project| project.last_trace_time.is_some()).collect();
        let latest = projects.iter().max_by_key(|project| project.last_trace_time);
        let chosen = latest.filter(|_| used.len() == 1 || !page.may(Permission::ReadCosts));
        project = chosen.map_or(project, |chosen| chosen.name.clone());
    }
    if !caller.may_in(&project, Permission::ReadCosts) {
        return Ok(Redirect::to("/projects"));
    }
    let mut sessions = page.entrance_of(&project);
    if project.as_str() == DEMO_PROJECT {
        let recorded = dashboards::activity(&state.reader, &project).await?;
        sessions = sessions.with("range", default_range(recorded, Timestamp::now()));
    }
    Ok(Redirect::to(&sessions.href()))
}

/// What an id names, or else the traces that match.
pub(super) async fn search(State(state): State<AppState>, page: Page) -> ApiResult<Redirect> {
    let text = page.parameter("q").unwrap_or_default();
    let target = jump(&state, &page, text).await?.unwrap_or_else(|| page.link("/traces").with("q", text));
    Ok(Redirect::to(&target.href()))
}

/// In a list's own box a plain word is always a search, even if some user has it for an id.
pub(super) fn looks_like_an_id(text: &str) -> bool {
    let text = text.trim();
    let names_a_field =
        |filter: Filter| !matches!(filter.expression(), Some(Expression::Term(Term::Search(_))));
    text.contains(|letter: char| letter.is_ascii_digit() || "-_@:".contains(letter))
        && !text.contains(|letter: char| letter.is_whitespace() || letter == '"')
        && !text.parse().is_ok_and(names_a_field)
}

pub(super) async fn jump(state: &AppState, page: &Page, id: &str) -> ApiResult<Option<Link>> {
    Ok(lists::jump(&state.reader, &page.project, id).await?.map(|jump| match jump {
        Jump::Trace { trace_id } => page.trace(trace_id),
        Jump::Session { session_id } => page.session(session_id),
        Jump::Response { session_id, call_id, .. } => page.session(session_id).with("span", call_id),
        Jump::User { user_id } => page.link("/sessions").with("q", Filter::term("user", &user_id)),
    }))
}
