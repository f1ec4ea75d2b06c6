//! The list of projects, which the picker loads when it opens.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::access::Permission;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::Project;
use spanledger_query::ProjectSummary;

use super::{Link, Page, Section};
use crate::widgets;

pub(super) async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let rows: Vec<AnyView> =
        page.caller()?.projects(&state).await?.iter().map(|project| row(&page, project)).collect();
    let none = rows
        .is_empty()
        .then(|| widgets::paragraph("You have no role in any project yet. Ask an admin for one."));
    let body = view! { <div class="project-list"><h1 class="eyebrow">"Projects"</h1>{rows}{none}</div> };
    Ok(page.render(Section::None, "Projects", &[], body.into_any()))
}

impl Page {
    /// The first page of a project for this caller.
    pub(crate) fn entrance_of(&self, project: &Project) -> Link {
        let may_read = self.caller.as_ref().is_some_and(|caller| caller.may_in(project, Permission::Read));
        let name = Some(project).filter(|name| **name != Project::default());
        self.link(if may_read { "/sessions" } else { "/finance" }).with_some("project", name)
    }
}

fn row(page: &Page, project: &ProjectSummary) -> AnyView {
    let activity = project.last_trace_time.map_or_else(|| "no traces yet".into_any(), widgets::time_ago);
    view! {
        <a href=page.entrance_of(&project.name).href() aria-current=(project.name == page.project).then_some("true")>
            <span class="clip">{project.name.to_string()}</span>
            <span class="muted">{activity}</span>
        </a>
    }
    .into_any()
}
