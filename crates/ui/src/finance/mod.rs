//! The pages under `/finance`: what would it save, who spent it, and why does the invoice differ.

mod budgets;
pub(crate) mod changes;
mod explore;
mod invoices;
pub(crate) mod prices;
mod ranking;
mod sql;
pub(crate) mod usage_table;
pub(crate) mod what_if;

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use leptos::prelude::*;
use spanledger_api::access::Permission;
use spanledger_api::{ApiError, ApiResult, AppState};
use spanledger_model::{Money, Timestamp};
use spanledger_query::SelectionParams;
use spanledger_query::dashboards::activity;
use spanledger_query::settling::{SettlingReport, settling_report};

use crate::dashboards::frame::default_range;
use crate::evals::parts::block;
use crate::filter_box::{filter_box, refusal};
use crate::time_picker::time_picker;
use crate::{Link, Page, Section, widgets};

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/finance", get(explore::page))
        .route("/finance/views", post(explore::change_views))
        .route("/finance/what-if", get(what_if::page))
        .route("/finance/invoices", get(invoices::page).post(invoices::delete))
        .route("/finance/budgets", get(budgets::list).post(budgets::delete))
        .route("/finance/budget", get(budgets::detail).post(budgets::save))
        .route("/finance/prices", get(prices::page).post(prices::change))
        .route("/finance/sql", get(sql::page))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Explore,
    WhatIf,
    Invoices,
    Budgets,
    Prices,
    Sql,
}

const TABS: [(Tab, &str, &str); 6] = [
    (Tab::Explore, "Explore", "/finance"),
    (Tab::WhatIf, "What if", "/finance/what-if"),
    (Tab::Invoices, "Invoices", "/finance/invoices"),
    (Tab::Budgets, "Budgets", "/finance/budgets"),
    (Tab::Prices, "Prices", "/finance/prices"),
    (Tab::Sql, "SQL", "/finance/sql"),
];

/// `tools` stand at the right of the title.
fn render(page: &Page, current: Tab, title: &str, tools: Vec<AnyView>, content: Vec<AnyView>) -> Response {
    let tabs = widgets::choices(
        "tabs",
        "Finance",
        TABS.into_iter()
            .filter(|(tab, ..)| *tab != Tab::Sql || page.may(Permission::Read))
            .map(|(tab, label, path)| (label.to_owned(), page.link(path), tab == current)),
    );
    let body = block(
        "evals finance stack",
        [tabs, crate::evals::parts::head(title, tools)].into_iter().chain(content).collect(),
    );
    page.render(Section::Finance, title, &["evals.css", "finance.css", "finance.js"], body)
}

/// A page with a filter and a time.
struct Framed<'a> {
    page: &'a Page,
    tab: Tab,
    title: &'static str,
    default_range: &'static str,
    /// With the default time, where the address names none.
    wanted: SelectionParams,
    settling: SettlingReport,
}

impl<'a> Framed<'a> {
    /// Without a `range`, the default is one that shows the project's data.
    async fn new(
        state: &AppState,
        page: &'a Page,
        tab: Tab,
        title: &'static str,
        range: Option<&'static str>,
    ) -> ApiResult<Self> {
        let default_range = match range {
            Some(range) => range,
            None => default_range(activity(&state.reader, &page.project).await?, Timestamp::now()),
        };
        let [q, from, to, range] =
            ["q", "from", "to", "range"].map(|name| page.parameter(name).map(str::to_owned));
        let range = range.or((from.is_none() && to.is_none()).then(|| default_range.to_owned()));
        let settling = settling_report(&state.reader, &page.project).await?;
        Ok(Self { page, tab, title, default_range, wanted: SelectionParams { q, from, to, range }, settling })
    }

    /// Gives a link the page's filter and time.
    fn selecting(&self, link: Link) -> Link {
        let SelectionParams { q, from, to, range } = &self.wanted;
        let parameters = [("q", q), ("from", from), ("to", to), ("range", range)];
        parameters.into_iter().fold(link, |link, (name, value)| link.with_some(name, value.as_ref()))
    }

    /// A mistake in the address shows under the controls that can fix it. Other errors stay errors.
    fn render(
        self,
        tools: Vec<AnyView>,
        controls: AnyView,
        content: Result<Vec<AnyView>, ApiError>,
    ) -> ApiResult<Response> {
        let (status, content) = match content {
            Ok(content) => (axum::http::StatusCode::OK, content),
            Err(error) if error.status.is_client_error() => (error.status, vec![refusal(self.page, &error)]),
            Err(error) => return Err(error),
        };
        let selection = block(
            "row evals-controls",
            vec![filter_box(self.page), time_picker(self.page, self.default_range)],
        );
        let content = [selection, crate::settling::banner(self.page, &self.settling), controls]
            .into_iter()
            .chain(content)
            .collect();
        Ok((status, render(self.page, self.tab, self.title, tools, content)).into_response())
    }
}

/// A cost that leads to its sessions, for those who may read them.
fn linked_cost(page: &Page, cost: Money, unpriced_calls: u64, sessions: Option<Link>) -> AnyView {
    let amount = widgets::total_cost(cost, unpriced_calls);
    match sessions.filter(|_| cost > Money::ZERO && page.may(Permission::Read)) {
        Some(sessions) => view! { <a href=sessions.href()>{amount}</a> }.into_any(),
        None => amount,
    }
}

pub(crate) fn csv_link(target: Link) -> AnyView {
    view! { <a class="button small quiet" href=target.with("format", "csv").href() download="">"Download CSV"</a> }.into_any()
}

/// `+$1.20`, for a difference.
fn signed(amount: Money) -> String {
    let sign = if amount.0 > 0 { "+" } else { "" };
    format!("{sign}{}", crate::format::money(amount))
}
