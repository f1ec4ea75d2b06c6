use leptos::prelude::*;
use spanledger_api::access::Permission;

use super::{Page, assets};

pub(crate) const DEMO_PROJECT: &str = "demo";

/// The part of the navigation that a page belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Sessions,
    Traces,
    Spans,
    Dashboards,
    Finance,
    Prompts,
    Evals,
    Alerts,
    Settings,
    None,
}

const NAVIGATION: [(Section, &str, &str); 9] = [
    (Section::Sessions, "Sessions", "/sessions"),
    (Section::Traces, "Traces", "/traces"),
    (Section::Spans, "Spans", "/spans"),
    (Section::Dashboards, "Dashboards", "/dashboards"),
    (Section::Finance, "Finance", "/finance"),
    (Section::Prompts, "Prompts", "/prompts"),
    (Section::Evals, "Evals", "/evals"),
    (Section::Alerts, "Alerts", "/evals/alerts"),
    (Section::Settings, "Settings", "/settings"),
];

pub(super) fn document(
    page: &Page,
    section: Section,
    title: &str,
    own_assets: &[&str],
    body: AnyView,
) -> AnyView {
    let files = ["base.css", "components.css", "controls.css", "app.js"].iter().chain(own_assets);
    let files: Vec<AnyView> = files.map(|name| asset_tag(name)).collect();
    let head = view! {
        <head>
            <meta charset="utf-8"/>
            <meta name="viewport" content="width=device-width, initial-scale=1"/>
            <title>{format!("{title} · Spanledger")}</title>
            <link rel="icon" href=assets::url("icon.svg")/>
            {files}
        </head>
    };
    view! {
        <html lang="en" data-theme=page.theme>
            {head.into_any()}
            <body>{top_bar(page, section)} <main id="main" tabindex="-1">{page.flash.as_ref().map(super::Flash::view)}{body}</main></body>
        </html>
    }
    .into_any()
}

fn asset_tag(name: &str) -> AnyView {
    if name.ends_with(".css") {
        return view! { <link rel="stylesheet" href=assets::url(name)/> }.into_any();
    }
    view! { <script type="module" src=assets::url(name)></script> }.into_any()
}

fn top_bar(page: &Page, current: Section) -> AnyView {
    let link = |(section, label, path): (Section, &'static str, &str)| {
        view! { <a href=page.link(path).href() aria-current=(section == current).then_some("page")>{label}</a> }
            .into_any()
    };
    let is_allowed = |(section, ..): &(Section, &str, &str)| match section {
        Section::Settings => page.may(Permission::Known),
        Section::Finance => page.may(Permission::ReadCosts),
        _ => page.may(Permission::Read),
    };
    let links: Vec<AnyView> = NAVIGATION.into_iter().filter(is_allowed).map(link).collect();
    let demo_note = (page.project.as_str() == DEMO_PROJECT).then(|| {
        let tip = "The project demo holds made-up traffic. No model was called and nothing was billed.";
        view! { <span class="badge warn" id="demo-note" data-tip=tip>"Synthetic demo data"</span> }.into_any()
    });
    view! {
        <header class="top-bar">
            <a class="skip-link" href="#main">"Skip to the content"</a>
            <a class="brand" href=page.link("/").href()>
                <img src=assets::url("icon.svg") alt="" width="20" height="20"/>
                "Spanledger"
            </a>
            {page.may(Permission::Known).then(|| project_picker(page))}
            <nav aria-label="Main">{links}</nav>
            {demo_note}
            {tools(page)}
        </header>
    }
    .into_any()
}

fn project_picker(page: &Page) -> AnyView {
    let projects = page.link("/projects");
    view! {
        <details class="menu" id="project-picker" data-load=projects.href()>
            <summary class="button" aria-label=format!("Project: {}", page.project)>
                <span class="clip">{page.project.to_string()}</span>
            </summary>
            <div class="menu-body" data-slot=""><a href=projects.href()>"All projects"</a></div>
        </details>
    }
    .into_any()
}

fn tools(page: &Page) -> AnyView {
    view! {
        <form class="global-search" class:unusable=!page.may(Permission::Read) role="search" aria-label="Project" action="/search">
            {page.link("/search").hidden_fields()}
            <input id="search" type="search" name="q" aria-label="Search" placeholder="Search, or paste an id" autocomplete="off"/>
            <kbd aria-hidden="true">"/"</kbd>
        </form>
        <button class="button quiet icon" id="theme" type="button" aria-label="Switch between light and dark" data-tip="Light or dark"></button>
        <button class="button quiet icon" id="help" type="button" aria-label="Keyboard shortcuts" data-tip="Keyboard shortcuts">"?"</button>
    }
    .into_any()
}
