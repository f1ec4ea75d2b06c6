//! Unpriced models and instrumentation problems, each beside its fix.

use leptos::prelude::*;
use spanledger_query::dashboards::{Content, Dashboard};
use spanledger_query::libraries::Library;
use spanledger_query::notices::{Affected, InstrumentationNotice, Notices, RefusedRequest, UnpricedModel};

use super::panels::{Painter, note};
use crate::charts::Figure;
use crate::finance::prices::form_for;
use crate::{Page, format, widgets};

pub(super) fn notices(painter: &Painter, notices: &Notices) -> AnyView {
    let unpriced = notices.unpriced_models.iter().map(|model| unpriced(painter, model));
    let items: Vec<AnyView> = notices
        .unread_libraries
        .iter()
        .map(|library| unread(painter, library))
        .chain(notices.refused_requests.iter().map(refused))
        .chain(unpriced)
        .chain(notices.instrumentation.iter().map(|notice| trouble(painter, notice)))
        .collect();
    if items.is_empty() {
        return note("Every call has its usage, its price and its content.");
    }
    view! { <ul class="notices">{items}</ul> }.into_any()
}

/// For a dashboard with no calls to draw, where a refusal may be the reason.
pub(super) fn refusals_alone(dashboard: &Dashboard) -> Option<AnyView> {
    let notices = dashboard.panels.iter().find_map(|panel| match &panel.content {
        Content::Notices(notices) => Some(notices),
        _ => None,
    })?;
    let items: Vec<AnyView> = notices.refused_requests.iter().map(refused).collect();
    (!items.is_empty()).then(|| view! { <ul class="card notices">{items}</ul> }.into_any())
}

pub(crate) fn library_name(scope: &str) -> String {
    if scope.is_empty() { "A library with no name".to_owned() } else { scope.to_owned() }
}

pub(super) fn unread_keys(page: &Page, library: &Library) -> AnyView {
    let keys = library.unread_keys.iter().map(|key| view! { <code>{key.clone()}</code>" " }.into_any());
    let example =
        library.unread_example.map(|trace_id| widgets::link("", &page.trace(trace_id), "Open an example"));
    view! { <p>"Spans that look like model calls could not be read, and the totals leave them out. Their keys: " {keys.collect::<Vec<_>>()} {example}</p> }
        .into_any()
}

fn unread(painter: &Painter, library: &Library) -> AnyView {
    let traces = widgets::link(
        "",
        &painter.within_period(painter.page.link("/traces").with("q", &library.q)),
        format::plural(library.traces, "trace", "traces"),
    );
    let advice = library.advice.first();
    let words = view! {
        <div>
            <h3>{format!("{} sends calls that could not be read", library_name(&library.name))}</h3>
            <p class="muted">{traces}", last " {widgets::time_ago(library.last_seen)}</p>
            {unread_keys(painter.page, library)}
            <p>{advice.map(|advice| advice.fix)}</p>
        </div>
    };
    view! { <li>{words.into_any()}<div class="stack">{advice.and_then(|advice| advice.setting).map(snippet)}</div></li> }.into_any()
}

fn refused(request: &RefusedRequest) -> AnyView {
    let words = view! {
        <div>
            <h3>{format!("A Langfuse client was refused at {}", request.route)}</h3>
            <p class="muted">"Last seen " {widgets::time_ago(request.last_seen)}</p>
            {widgets::paragraph(&request.reason)}
        </div>
    };
    view! { <li>{words.into_any()}</li> }.into_any()
}

fn unpriced(painter: &Painter, found: &UnpricedModel) -> AnyView {
    let (title, advice) = match &found.model {
        Some(model) => (
            format!("{model} has no price"),
            "Give it a price, or name the model that it really is. Past calls are then priced again.",
        ),
        None => (
            "Calls that name no model have no price".to_owned(),
            "Set `gen_ai.request.model` on their spans.",
        ),
    };
    let forms = found.model.as_deref().map(|model| {
        let link = |class, kind, label| widgets::link(class, &form_for(painter.page, kind, model), label);
        widgets::div(
            "row",
            [
                link("button primary", "price", "Set its price"),
                link("button", "alias", "Price it as another model"),
            ],
        )
    });
    let snippets: Vec<AnyView> =
        found.alias_snippet.iter().chain(&found.price_snippet).map(|text| snippet(text)).collect();
    let in_file = (!snippets.is_empty()).then(|| {
        view! { <details class="fold"><summary class="muted">"Or in the configuration file"</summary>{widgets::div("stack", snippets)}</details> }.into_any()
    });
    item(painter, title, advice, &found.affected, forms.into_iter().chain(in_file).collect())
}

fn trouble(painter: &Painter, notice: &InstrumentationNotice) -> AnyView {
    let advice = format!("{} {}", notice.explanation, notice.fix);
    item(
        painter,
        notice.model.as_ref().map_or(notice.title.to_owned(), |model| format!("{}: {model}", notice.title)),
        &advice,
        &notice.affected,
        notice.setting.into_iter().map(snippet).collect(),
    )
}

pub(super) fn snippet(text: &str) -> AnyView {
    view! { <div class="code setting"><pre>{text.to_owned()}</pre>{widgets::copy_button("Copy", text)}</div> }
        .into_any()
}

fn item(
    painter: &Painter,
    title: String,
    advice: &str,
    affected: &Affected,
    snippets: Vec<AnyView>,
) -> AnyView {
    let figure = Figure::new(painter.calls(&affected.q), Some(affected.calls as f64));
    let calls = Figure::anchor(figure, "", format::plural(affected.calls, "call", "calls").into_any());
    let services = (!affected.services.is_empty()).then(|| format!(" in {}", affected.services.join(", ")));
    let words = view! {
        <div>
            <h3>{title}</h3>
            <p class="muted">{calls}{services}", last " {widgets::time_ago(affected.last_seen)}</p>
            <p>{widgets::prose(advice)}</p>
        </div>
    };
    view! { <li>{words.into_any()}<div class="stack">{snippets}</div></li> }.into_any()
}
