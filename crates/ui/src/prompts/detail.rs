//! One prompt of the registry: its versions with their traffic, and one of them in full.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_evals::{LATEST, LabelMove, PRODUCTION, PromptDetail, RegisteredVersion, WantedVersion};
use spanledger_model::{Money, Template, TemplateMessage};
use spanledger_query::prompts::{self, PromptVersion};
use spanledger_query::{SelectionParams, Unit};

use super::{MAX_VERSIONS, diff, label_badge, link, promotion, score_means, sessions};
use crate::dashboards::frame::Frame;
use crate::evals::parts::{card, padded, paged, table, text, verbatim};
use crate::forms::{self, Fields};
use crate::widgets::{self, div, span};
use crate::{Page, charts, format};

#[derive(serde::Deserialize)]
pub(super) struct Shown {
    /// The latest, if left out.
    version: Option<u32>,
    /// What it is compared with: by default the version in production, or else the one before.
    against: Option<u32>,
}

pub(super) async fn show(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    QueryParams(shown): QueryParams<Shown>,
    QueryParams(mut wanted): QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    let detail = state.registry.detail(&page.project, &name)?;
    let fetch = |number| state.registry.fetch(&page.project, &name, &WantedVersion::number(number));
    let version = fetch(shown.version.or(detail.prompt.versions.last().copied()).unwrap_or_default())?;
    let in_production =
        detail.prompt.labels.get(PRODUCTION).copied().filter(|number| *number != version.version);
    let before = detail.prompt.versions.iter().copied().rfind(|number| *number < version.version);
    let against = shown.against.or(in_production).or(before).map(fetch).transpose()?;

    let frame = Frame::new(&state, &page, None, &mut wanted).await?;
    let traffic = async {
        let selection = prompts::narrowed(&wanted.selection(&page.project)?, &detail.traffic_filter())?;
        prompts::list(&state.reader, &selection, Some(MAX_VERSIONS)).await
    };
    let traffic = match traffic.await {
        Ok(traffic) => traffic.items,
        Err(error) => return frame.refuse(&name, error.into()),
    };
    let beside = promotion::cards(&state, &page, &detail, &version).await?;
    let difference = match against {
        Some(against) => Some(difference(&page, &detail, against, version.clone()).await?),
        None => None,
    };
    let parts =
        [versions(&page, &detail, &version, &traffic), div("pair", [content(&page, &version), beside])];
    let body = div("stack prompts", parts.into_iter().chain(difference).chain(history(&detail.history)));
    let tags =
        (!detail.prompt.tags.is_empty()).then(|| format!(", tagged {}", detail.prompt.tags.join(", ")));
    Ok(frame.render(
        &name,
        Some(&format!("A {} prompt{}", detail.prompt.kind, tags.unwrap_or_default())),
        body,
    ))
}

fn versions(
    page: &Page,
    detail: &PromptDetail,
    shown: &RegisteredVersion,
    traffic: &[PromptVersion],
) -> AnyView {
    let newest_first: Vec<&RegisteredVersion> = detail.versions.iter().rev().collect();
    let ((listed, mut tools), mut rows) = (paged(page, &newest_first), Vec::new());
    for version in listed {
        let is_shown = version.version == shown.version;
        // Traffic may know a version both by its number and by the name that it was saved from.
        let mut own = traffic.iter().filter(|seen| version.is_seen_as(seen.name.as_deref(), &seen.version));
        rows.push(row(page, version, is_shown, own.next()));
        rows.extend(own.map(|seen| row(page, version, is_shown, Some(seen))));
    }
    let (name, count) =
        (&detail.prompt.name, format::plural(detail.versions.len() as u64, "version", "versions"));
    let question = format!("Delete {name} with its {count}? Apps can then no longer fetch it.");
    tools.push(forms::destructive(page, "Delete all", &link(page, name), question, Vec::new()));
    let headings = [
        "Version",
        "Labels",
        "~Change",
        "#Made",
        "#Calls",
        "#Cost",
        "#Per call",
        "#Cache hits",
        "#Latency p50",
        "~Scores",
    ];
    card("Versions", tools, div("versions", [table(&headings, rows)]))
}

fn row(
    page: &Page,
    version: &RegisteredVersion,
    is_shown: bool,
    seen: Option<&PromptVersion>,
) -> Vec<AnyView> {
    let target = page.here().with("version", version.version).without("against").href();
    let alias = seen.filter(|seen| seen.version != version.version.to_string());
    let alias = alias.map(|seen| span("muted", format!(" as {}", format::excerpt(&seen.version, 20))));
    let number = view! { <a class="nowrap" href=target aria-current=is_shown.then_some("true")>{format!("Version {}", version.version)}{alias}</a> };
    let mut cells = vec![
        number.into_any(),
        div("row wrap", version.labels.iter().map(|label| label_badge(label, label.clone()))),
        (version.message.clone(), span("muted", format!(" by {}", version.author))).into_any(),
        widgets::time_ago(version.created_at),
    ];
    let figure = |unit, value| charts::value(unit, value).into_any();
    cells.extend(match seen {
        None => ["0", "–", "–", "–", "–", ""].map(|blank| span("muted", blank)),
        Some(seen) => [
            widgets::link("", &sessions(page, seen), format::count(seen.model_calls)),
            widgets::total_cost(seen.cost_usd, seen.unpriced_calls),
            figure(Unit::Usd, seen.cost_per_call_usd.map(Money::usd)),
            figure(Unit::Ratio, seen.cache_hit_rate),
            figure(Unit::Milliseconds, seen.latency_p50_ms),
            score_means(seen),
        ],
    });
    cells
}

fn content(page: &Page, version: &RegisteredVersion) -> AnyView {
    let part = |heading: &str, body: &str| div("side", [span("eyebrow", heading), verbatim(body)]);
    let mut parts = match &version.prompt {
        Template::Text(text) => vec![verbatim(text)],
        Template::Chat(messages) => Vec::from_iter(messages.iter().map(|message| match message {
            TemplateMessage::Message { role, content } => part(role, content),
            TemplateMessage::Placeholder { placeholder } => part("placeholder", placeholder),
        })),
    };
    if version.config.as_object().is_none_or(|config| !config.is_empty()) {
        parts.push(div("mono", [part("config", &format!("{:#}", version.config))]));
    }
    let (name, number) = (&version.name, version.version);
    let labels = version.labels.iter().filter(|label| *label != LATEST);
    let losses: String =
        labels.map(|label| format!(" Apps that ask for {label} will then get none.")).collect();
    let edit = page.link("/prompts/edit").with("name", name).with("version", number);
    let tools = vec![
        widgets::link("button small", &crate::playground::prompt_link(page, name, number), "Playground"),
        widgets::link(
            "button small",
            &page.link("/evals/experiment").with("prompt", name).with("version", number),
            "Run a dataset",
        ),
        page.for_writers(widgets::link("button small", &edit, "Edit as a new version")),
        forms::destructive(
            page,
            "Delete",
            &link(page, name),
            format!("Delete version {number}?{losses}"),
            vec![
                forms::hidden("version", number.to_string()),
                forms::hidden("labels", version.labels.join(",")),
            ],
        ),
    ];
    card(format!("Version {number}"), tools, padded(parts))
}

async fn difference(
    page: &Page,
    detail: &PromptDetail,
    before: RegisteredVersion,
    after: RegisteredVersion,
) -> ApiResult<AnyView> {
    let title = format!("From version {} to {}", before.version, after.version);
    let (chosen, shown) = (Fields::of([("against", before.version.to_string())]), after.version);
    let lines =
        |version: RegisteredVersion| format!("{}[config]\n{:#}\n", version.prompt.to_lines(), version.config);
    let lines = spanledger_cpu::compute(move || prompts::diff(&lines(before), &lines(after))).await?;
    let others = detail.prompt.versions.iter().rev().filter(|number| **number != shown);
    let choice = chosen.select(
        "Compare with",
        "against",
        others.map(|number| (number.to_string(), format!("Version {number}"))),
    );
    let picker = forms::get(
        "row inline",
        &page.here().without("against"),
        vec![choice, forms::button("button small", "", "Show")],
    );
    Ok(card(title, vec![picker], diff::side_by_side(&lines)))
}

fn history(moves: &[LabelMove]) -> Option<AnyView> {
    let row = |moved: &LabelMove| {
        let change = match (moved.from, moved.to) {
            (Some(from), Some(to)) => format!("Moved from version {from} to {to}"),
            (Some(from), None) => format!("Taken off version {from}"),
            (None, to) => format!("Put on version {}", to.unwrap_or_default()),
        };
        vec![
            label_badge(&moved.label, moved.label.clone()),
            text(change),
            text(&moved.author),
            widgets::time(moved.time),
        ]
    };
    let rows = table(&["Label", "Change", "~By", "#When"], moves.iter().map(row));
    (!moves.is_empty()).then(|| card("History of labels", Vec::new(), rows))
}
