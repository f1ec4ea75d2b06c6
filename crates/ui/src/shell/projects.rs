//! The list of projects, which the picker loads when it opens.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::Project;
use spanledger_query::{ProjectSummary, list_projects};

use super::{Page, Section};
use crate::widgets;

pub(super) async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let rows: Vec<AnyView> =
        list_projects(&state.reader).await?.iter().map(|project| row(&page, project)).collect();
    let body = view! { <div class="project-list"><h1 class="eyebrow">"Projects"</h1>{rows}</div> };
    Ok(page.render(Section::None, "Projects", &[], body.into_any()))
}

fn row(page: &Page, project: &ProjectSummary) -> AnyView {
    let name = Some(&project.name).filter(|name| **name != Project::default());
    let activity = project.last_trace_time.map_or_else(|| "no traces yet".into_any(), widgets::time_ago);
    view! {
        <a href=page.link("/sessions").with_some("project", name).href() aria-current=(project.name == page.project).then_some("true")>
            <span class="clip">{project.name.to_string()}</span>
            <span class="muted">{activity}</span>
        </a>
    }
    .into_any()
}
