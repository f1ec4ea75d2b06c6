//! Who spent it: usage by up to three keys.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::{Timestamp, Zone};
use spanledger_query::dashboards::{self, SavedView, remove_view, save_view};
use spanledger_query::usage::{
    MAX_GROUPINGS, UsageParameters, UsageReport, offered_groupings, time_zone, usage_report,
};

use super::usage_table::{grouping_name, usage_table};
use super::{Framed, Tab, csv_link};
use crate::evals::parts::{block, card, hint};
use crate::forms::{self, Fields, button, hidden};
use crate::shell::Flash;
use crate::time_picker::at_any_time;
use crate::{Page, widgets};

const ROWS_SHOWN: usize = 500;
const KEYS: [(&str, &str); MAX_GROUPINGS] =
    [("Group by", "by"), ("Then by", "then"), ("And then by", "last")];
const DEFAULT_KEY: &str = "model";

pub async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    if let Some(day) = page.parameter("month").and_then(|month| format!("{month}-01").parse().ok()) {
        let (from, to) = zone(&page).month_of(day);
        return Ok(forms::go_to(&page.here().without("month").with("from", from).with("to", to)));
    }
    let framed = Framed::new(&state, &page, Tab::Explore, "Explore", None).await?;
    let mut keys: Vec<&str> = KEYS.iter().filter_map(|(_, name)| page.parameter(name)).collect();
    if keys.is_empty() {
        keys.push(DEFAULT_KEY);
    }
    let (group_by, tz) = (keys.join(","), page.parameter("tz").map(str::to_owned));
    let parameters = UsageParameters { group_by: Some(group_by.clone()), tz, limit: Some(ROWS_SHOWN) };
    let content = async {
        let report =
            usage_report(&state.reader, &framed.wanted.selection(&page.project)?, &parameters).await?;
        let download =
            framed.selecting(page.link("/api/v1/usage")).with("group_by", &group_by).with("limit", 100_000);
        let titles = dashboards::list(&state.reader, &page.project)
            .await?
            .into_iter()
            .map(|dashboard| dashboard.title);
        let tools = vec![
            page.may_write.then(|| save_menu(&page, &report, titles.collect())).into_any(),
            csv_link(download.with_some("tz", page.parameter("tz"))),
        ];
        Ok(result(&page, &report, tools))
    };
    let content = content.await;
    let (caller, mut offered) = (page.caller()?, offered_groupings(&state.reader, &page.project).await?);
    offered.retain(|key| state.access.check_groupings(caller, key).is_ok());
    let controls = controls(&page, &keys, offered);
    framed.render(vec![months(&page)], controls, content)
}

fn title(report: &UsageReport) -> String {
    let names: Vec<String> = report.group_by.iter().map(|name| grouping_name(name).to_lowercase()).collect();
    format!("Cost by {}", names.join(" by "))
}

fn result(page: &Page, report: &UsageReport, tools: Vec<AnyView>) -> Vec<AnyView> {
    if report.rows.is_empty() {
        return vec![block(
            "card",
            vec![widgets::empty("Nothing in this period", "Choose a longer time, or change the filter.")],
        )];
    }
    let is_cut = report.rows.iter().any(|row| row.is_remainder);
    let cut = if is_cut {
        format!(" The {ROWS_SHOWN} most expensive rows are shown, and the CSV has up to 100,000.")
    } else {
        String::new()
    };
    let note = format!(
        "Days and months are in {}. Eval runs count too: `traffic:live` leaves them out.{cut}",
        report.time_zone
    );
    vec![card(title(report), tools, usage_table(page, report)), hint(&note)]
}

fn controls(page: &Page, keys: &[&str], mut offered: Vec<String>) -> AnyView {
    offered.extend(
        keys.iter()
            .filter(|key| !offered.iter().any(|known| known == *key))
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
    );
    let chosen = KEYS.iter().zip(keys).map(|((_, name), key)| (*name, key.to_string()));
    let fields = Fields::of(chosen.chain([("tz", page.parameter("tz").unwrap_or("UTC").to_owned())]));
    let select = |(position, (label, name)): (usize, (&'static str, &'static str))| {
        let none = (position > 0).then(|| (String::new(), "Nothing".to_owned()));
        let option = |key: &String| {
            (key.clone(), if key.starts_with("attr.") { key.clone() } else { grouping_name(key) })
        };
        fields.select(label, name, none.into_iter().chain(offered.iter().map(option)))
    };
    let mut controls: Vec<AnyView> = KEYS.into_iter().enumerate().map(select).collect();
    controls
        .extend([fields.suggesting("Time zone", "tz", Zone::names()), button("button primary", "", "Show")]);
    let mut target = page.here().without_all(&["by", "then", "last", "tz"]);
    // A whole month stays one in another time zone.
    if let Some(month) = whole_month(page) {
        target = at_any_time(target).with("month", month);
    }
    forms::get("control-row", &target, controls)
}

fn zone(page: &Page) -> Zone {
    time_zone(page.parameter("tz").unwrap_or_default()).unwrap_or_default()
}

/// Such as `2026-03`, if that is the page's period.
fn whole_month(page: &Page) -> Option<String> {
    let time = |name| page.parameter(name)?.parse::<Timestamp>().ok();
    let (zone, from) = (zone(page), time("from")?);
    (zone.month_of(zone.local(from).date()) == (from, time("to")?))
        .then(|| zone.local(from).strftime("%Y-%m").to_string())
}

/// Calendar months, in the chosen time zone.
fn months(page: &Page) -> AnyView {
    let zone = zone(page);
    let month_at = |instant: Timestamp| zone.month_of(zone.local(instant).date());
    let this = month_at(Timestamp::now());
    let choice = |(label, (from, to)): (&str, (Timestamp, Timestamp))| {
        let is_current = [("from", from), ("to", to)]
            .iter()
            .all(|(name, time)| page.parameter(name) == Some(&time.to_string()));
        (label.to_owned(), at_any_time(page.here()).with("from", from).with("to", to), is_current)
    };
    widgets::choices(
        "switch",
        "Calendar months",
        [("This month", this), ("Last month", month_at(Timestamp(this.0.0 - 1)))].map(choice),
    )
}

fn save_menu(page: &Page, report: &UsageReport, dashboards: Vec<String>) -> AnyView {
    let fields = Fields::of([("title", title(report))]);
    let controls = vec![
        fields.input("Title", "title", ""),
        fields.suggesting("Dashboard, new or existing", "dashboard", dashboards),
        hidden("group_by", report.group_by.join(",")),
        hidden("q", page.parameter("q").unwrap_or_default()),
        hidden("tz", report.time_zone.to_string()),
        button("button primary", "", "Save"),
    ];
    let form = forms::post(page, "menu-form stack", &page.link("/finance/views"), controls);
    let menu = view! {
        <details class="menu right" id="save-view"><summary class="button small">"Save to a dashboard"</summary><div class="menu-body">{form}</div></details>
    };
    page.for_writers(menu.into_any())
}

pub async fn change_views(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    let (reader, dashboard, title) = (&state.reader, fields.text("dashboard"), fields.text("title"));
    if fields.text("action") == "remove" {
        remove_view(reader, &page.project, dashboard, title).await?;
        let is_left =
            dashboards::list(reader, &page.project).await?.iter().any(|known| known.name == dashboard);
        let target =
            if is_left { page.link("/dashboards").segment(dashboard) } else { page.link("/dashboards") };
        return Ok(Flash::new(format!("“{title}” is removed.")).shown_at(&target));
    }
    let view = SavedView {
        title: title.to_owned(),
        group_by: fields.text("group_by").to_owned(),
        q: fields.text("q").parse()?,
        tz: time_zone(fields.text("tz"))?,
    };
    let name = save_view(reader, &page.project, dashboard, view).await?;
    Ok(Flash::new(format!("“{title}” is saved. It follows the dashboard's time and filter."))
        .shown_at(&page.link("/dashboards").segment(name)))
}
