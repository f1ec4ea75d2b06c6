//! What dashboards and the pages beside them share: the tabs, the filter and the time.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState};
use spanledger_model::Timestamp;
use spanledger_query::dashboards::{self, DashboardSummary};
use spanledger_query::{SelectionParams, TimeRange};

use crate::filter_box::{filter_box, refusal};
use crate::time_picker::time_picker;
use crate::{Link, Page, Section, charts, widgets};

const HOUR: Duration = Duration::from_secs(3600);
const OTHER_TABS: [(&str, &str); 1] = [("Libraries", "/libraries")];
const OWN_ASSETS: [&str; 3] = ["dashboards.css", "finance.css", "prompts.css"];

pub(crate) struct Frame<'a> {
    page: &'a Page,
    pub dashboards: Vec<DashboardSummary>,
    /// `None` on the pages of prompt versions.
    current: Option<&'a str>,
    default_range: &'static str,
}

impl<'a> Frame<'a> {
    /// Where `wanted` names no time, it is given one that shows the project's data.
    pub async fn new(
        state: &AppState,
        page: &'a Page,
        current: Option<&'a str>,
        wanted: &mut SelectionParams,
    ) -> ApiResult<Self> {
        let default_range = match current {
            Some(_) => {
                default_range(dashboards::activity(&state.reader, &page.project).await?, Timestamp::now())
            }
            None => "all",
        };
        if ["range", "from", "to"].iter().all(|name| page.parameter(name).is_none()) {
            wanted.range = Some(default_range.to_owned());
        }
        Ok(Self {
            page,
            dashboards: dashboards::list(&state.reader, &page.project).await?,
            current,
            default_range,
        })
    }

    pub fn render(&self, title: &str, description: Option<&str>, body: AnyView) -> Response {
        let head = view! {
            <div class="dashboard-head">
                <h1>{title.to_owned()}</h1>
                <p class="muted clip">{description.map(str::to_owned)}</p>
                {filter_box(self.page)} {time_picker(self.page, self.default_range)}
            </div>
        };
        let body = view! { <div class="stack dashboard">{self.current.map(|_| self.tabs())} {head.into_any()} {body}</div> };
        self.page.render(
            if self.current.is_some() { Section::Dashboards } else { Section::Prompts },
            title,
            &[&charts::ASSETS[..], &OWN_ASSETS].concat(),
            body.into_any(),
        )
    }

    /// Shows a mistake in the address within the frame. Other errors stay errors.
    pub fn refuse(&self, title: &str, error: ApiError) -> ApiResult<Response> {
        if !error.status.is_client_error() {
            return Err(error);
        }
        Ok((error.status, self.render(title, None, refusal(self.page, &error))).into_response())
    }

    fn tabs(&self) -> AnyView {
        let page = self.page;
        let tab = |summary: &DashboardSummary| {
            let title = if summary.error.is_some() {
                format!("{} (broken)", summary.title)
            } else {
                summary.title.clone()
            };
            (
                title,
                same_selection(page, page.link("/dashboards").segment(&summary.name)),
                self.current == Some(summary.name.as_str()),
            )
        };
        let others = OTHER_TABS.map(|(title, path)| {
            (title.to_owned(), same_selection(page, page.link(path)), page.path().starts_with(path))
        });
        widgets::choices("tabs", "Dashboards", self.dashboards.iter().map(tab).chain(others))
    }
}

/// Carries the page's filter and time over to a link.
pub(crate) fn same_selection(page: &Page, link: Link) -> Link {
    ["q", "range", "from", "to"]
        .into_iter()
        .fold(link, |link, name| link.with_some(name, page.parameter(name)))
}

/// A week; less for a young project, so that there is a period before; and all time where the last week is empty.
pub(crate) fn default_range(recorded: Option<TimeRange>, now: Timestamp) -> &'static str {
    match recorded {
        Some(recorded) if recorded.last < now - HOUR * 7 * 24 => "all",
        Some(recorded) if recorded.first >= now - HOUR => "1h",
        Some(recorded) if recorded.first >= now - HOUR * 24 => "24h",
        Some(recorded) if recorded.first >= now - HOUR * 10 * 24 && recorded.last >= now - HOUR * 24 => "3d",
        _ => "7d",
    }
}
