//! The menu of the filters that a project has saved.

use axum::extract::State;
use axum::response::Redirect;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiError, ApiResult, AppState, FormBody};
use spanledger_query::lists::{self, List, SavedFilter};

use super::names;
use crate::{Link, Page, forms, widgets};

/// What a list keeps while a filter is saved or removed.
const KEPT: [&str; 6] = ["q", "range", "from", "to", "sort", "order"];

#[derive(Deserialize)]
pub(super) struct Change {
    list: List,
    /// The name to save the filter under.
    name: Option<String>,
    /// What the box holds now, in place of the URL's filter.
    q: Option<String>,
    /// The user agreed to replace a filter of that name.
    confirmed: Option<String>,
    remove: Option<String>,
}

fn keeping_the_list(page: &Page, path: &str) -> Link {
    KEPT.into_iter().fold(page.link(path), |link, name| link.with_some(name, page.parameter(name)))
}

pub(super) async fn change(
    State(state): State<AppState>,
    page: Page,
    FormBody(Change { list, name, q, confirmed, remove }): FormBody<Change>,
) -> ApiResult<Redirect> {
    let back = keeping_the_list(&page, names(list).path);
    if let Some(name) = remove {
        lists::delete_saved_filter(&state.reader, &page.project, &name).await?;
        return Ok(Redirect::to(&back.href()));
    }
    let (name, text) =
        (name.unwrap_or_default(), q.as_deref().or(page.parameter("q")).unwrap_or_default().trim());
    if text.is_empty() {
        return Err(ApiError::bad_request("There is no filter to save. Type one into the box first."));
    }
    let saved = lists::saved_filters(&state.reader, &page.project).await?;
    let replaced =
        saved.iter().find(|other| other.name == name.trim() && (other.q != text || other.list != list));
    if let Some(other) = replaced.filter(|_| confirmed.is_none()) {
        let question =
            format!("Everyone in this project has `{}` saved as “{}”. Replace it?", other.q, other.name);
        return Err(forms::unconfirmed(question));
    }
    lists::save_filter(&state.reader, &page.project, &name, list, text).await?;
    Ok(Redirect::to(&back.with("q", text).href()))
}

pub(super) fn menu(page: &Page, list: List, saved: &[SavedFilter]) -> AnyView {
    let entries: Vec<AnyView> = saved.iter().map(|filter| entry(page, list, filter)).collect();
    let entries = match entries.is_empty() {
        true => widgets::div("menu-form muted", [widgets::span("", "No filter is saved in this project.")]),
        false => widgets::div("saved-list", entries),
    };
    let naming = view! {
        <form class="menu-form" id="save-filter" method="post" action=keeping_the_list(page, "/saved-filters").href()>
            {forms::hidden("list", names(list).many)}
            <label class="field">"Save this filter as"<input name="name" required maxlength="100" autocomplete="off"/></label>
            <button class="button" type="submit">"Save"</button>
        </form>
    };
    view! {
        <details class="menu right" id="saved-filters">
            <summary class="button">"Saved"</summary>
            <div class="menu-body">{entries}{page.for_writers(naming.into_any())}</div>
        </details>
    }
    .into_any()
}

fn entry(page: &Page, list: List, filter: &SavedFilter) -> AnyView {
    let target = keeping_the_list(page, names(filter.list).path).with("q", &filter.q);
    let fields = vec![forms::hidden("list", names(list).many), forms::hidden("remove", &filter.name)];
    let question = format!("Remove “{}” for everyone in this project?", filter.name);
    view! {
        <div class="row">
            <a href=target.href()>{widgets::span("clip", filter.name.clone())}{widgets::span("clip mono muted", filter.q.clone())}</a>
            {forms::destructive(page, "Remove", &keeping_the_list(page, "/saved-filters"), question, fields)}
        </div>
    }
    .into_any()
}
