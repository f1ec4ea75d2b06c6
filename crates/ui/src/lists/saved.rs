//! The menu of the filters that a project has saved.

use axum::Form;
use axum::extract::State;
use axum::extract::rejection::FormRejection;
use axum::response::Redirect;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiError, ApiResult, AppState};
use spanledger_query::lists::{self, List, SavedFilter};

use super::names;
use crate::{Link, Page, widgets};

/// What a list keeps while a filter is saved or removed.
const KEPT: [&str; 6] = ["q", "range", "from", "to", "sort", "order"];

#[derive(Deserialize)]
pub(super) struct Change {
    list: List,
    /// The name to save the URL's filter under.
    name: Option<String>,
    remove: Option<String>,
}

fn keeping_the_list(page: &Page, path: &str) -> Link {
    KEPT.into_iter().fold(page.link(path), |link, name| link.with_some(name, page.parameter(name)))
}

pub(super) async fn change(
    State(state): State<AppState>,
    page: Page,
    form: Result<Form<Change>, FormRejection>,
) -> ApiResult<Redirect> {
    let Form(Change { list, name, remove }) =
        form.map_err(|refusal| ApiError::bad_request(refusal.body_text()))?;
    if let Some(name) = remove {
        lists::delete_saved_filter(&state.reader, &page.project, &name).await?;
    } else {
        let text = page.parameter("q").unwrap_or_default();
        lists::save_filter(&state.reader, &page.project, &name.unwrap_or_default(), list, text).await?;
    }
    Ok(Redirect::to(&keeping_the_list(&page, names(list).path).href()))
}

pub(super) fn menu(page: &Page, list: List, saved: &[SavedFilter]) -> AnyView {
    let form = |class: &'static str, fields: AnyView| {
        view! {
            <form class=class method="post" action=keeping_the_list(page, "/saved-filters").href()>
                <input type="hidden" name="list" value=names(list).many/>
                {fields}
            </form>
        }
        .into_any()
    };
    let entries = saved.iter().map(|filter| entry(page, filter)).collect::<Vec<_>>().into_any();
    let naming = match page.parameter("q") {
        Some(_) => view! {
            <label class="field">"Save this filter as"<input name="name" required maxlength="100" autocomplete="off"/></label>
            <button class="button" type="submit">"Save"</button>
        }
        .into_any(),
        None => widgets::span("muted", "Apply a filter, then save it here for everyone in the project."),
    };
    view! {
        <details class="menu right" id="saved-filters">
            <summary class="button">"Saved"</summary>
            <div class="menu-body">{(!saved.is_empty()).then(|| form("saved-list", entries))}{form("menu-form", naming)}</div>
        </details>
    }
    .into_any()
}

fn entry(page: &Page, filter: &SavedFilter) -> AnyView {
    let target = keeping_the_list(page, names(filter.list).path).with("q", &filter.q);
    view! {
        <div class="row">
            <a href=target.href()>{widgets::span("clip", filter.name.clone())}{widgets::span("clip mono muted", filter.q.clone())}</a>
            <button class="button quiet small" name="remove" value=filter.name.clone() aria-label=format!("Remove {}", filter.name)>
                "Remove"
            </button>
        </div>
    }
    .into_any()
}
