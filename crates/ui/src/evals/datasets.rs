use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiResult, AppState, PathParams, Person, QueryParams};
use spanledger_evals::{
    DatasetDetail, DatasetSettings, DatasetVersion, Merge, graders_from_text, graders_to_text, value_text,
};
use spanledger_model::Case;

use super::case_forms::{import_form, saved, traces_form};
use super::parts::{block, card, hint, input_excerpt, listing, page_of, table, text};
use super::rule_form::graders_field;
use super::{Tab, render};
use crate::forms::{self, Fields, button, go_to, hidden, refused};
use crate::shell::Flash;
use crate::widgets::{self, span};
use crate::{Link, Page, format};

/// An app that adds one case at a time makes thousands.
const SHOWN_VERSIONS: usize = 200;

pub fn link(page: &Page, name: &str) -> Link {
    page.link("/evals/datasets").segment(name)
}

pub async fn list(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let fields = Fields::of([
        ("q", page.parameter("q").unwrap_or_default().into()),
        ("limit", "100".into()),
        ("range", "all".into()),
    ]);
    Ok(list_page(&page, &state.evals.datasets(&page.project).await?, &fields, ().into_any()))
}

pub fn list_page(page: &Page, datasets: &[DatasetDetail], fields: &Fields, refusal: AnyView) -> Response {
    let row = |DatasetDetail { dataset, versions }: &DatasetDetail| {
        vec![
            widgets::link("", &link(page, &dataset.name), dataset.name.clone()),
            span("muted", dataset.description.clone()),
            text(format::count(versions.last().map_or(0, |version| version.cases))),
            text(versions.len().to_string()),
            versions.last().map(|version| widgets::time_ago(version.created_at)).into_any(),
        ]
    };
    let advice = "A dataset holds the cases that `spanledger eval run` tests an app with. Start one from a file, a filter or the replay.";
    let list = listing(
        &["Dataset", "~Description", "#Cases", "#Version", "#Changed"],
        datasets.iter().map(row).collect(),
        ("No datasets yet", advice),
    );
    let names: Vec<String> = datasets.iter().map(|detail| detail.dataset.name.clone()).collect();
    let forms = vec![
        card("Import a file", Vec::new(), import_form(page, names.clone())),
        card("Add traces by filter", Vec::new(), traces_form(page, fields, names)),
    ];
    render(
        page,
        Tab::Datasets,
        "Datasets",
        Vec::new(),
        vec![refusal, list, page.for_writers(block("pair", forms))],
    )
}

#[derive(Deserialize)]
pub struct Wanted {
    version: Option<u32>,
}

pub async fn detail(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    QueryParams(Wanted { version }): QueryParams<Wanted>,
) -> ApiResult<Response> {
    let detail = state.evals.dataset(&page.project, &name).await?;
    let shown = detail.version(version)?;
    let count = shown.map_or(0, |shown| shown.cases);
    let (rows, mut paging) = page_of(&page, count as usize);
    let cases = match shown {
        Some(shown) => state.evals.case_page(&page.project, &name, shown, rows).await?,
        None => Vec::new(),
    };
    let fields = Fields::of([
        ("description", detail.dataset.description.clone()),
        ("graders", graders_to_text(&detail.dataset.graders)),
    ]);
    let number = version.unwrap_or(detail.versions.len() as u32);
    let is_latest = number as usize == detail.versions.len();
    if !is_latest {
        let question =
            format!("Make a new version with the cases of version {number}? The versions between stay.");
        paging.push(forms::destructive(
            &page,
            "Go back to this version",
            &link(&page, &name),
            question,
            vec![hidden("version", number.to_string())],
        ));
    }
    let rows = cases.iter().map(|case| case_row(&page, &name, case, is_latest));
    let cases_title = format!("Version {number}: {}", format::plural(count, "case", "cases"));
    let project = page
        .parameter("project")
        .map(|project| format!(" --project {}", shell_word(project)))
        .unwrap_or_default();
    let command =
        format!("spanledger eval run{project} --dataset {} --trials 3 -- ./your-app", shell_word(&name));
    let usage = block(
        "row code",
        vec![span("mono clip", command.clone()), block("push", vec![widgets::copy_button("Copy", command)])],
    );
    let content = vec![
        usage,
        card(cases_title, paging, table(&["Case", "~Input", "~Expected", "#Actions"], rows)),
        block(
            "pair",
            vec![
                settings(&page, &fields),
                card("Versions", Vec::new(), versions(&page, &name, &detail.versions)),
            ],
        ),
    ];
    let export = |format: &str, label| {
        let file = page
            .link("/api/v1/datasets")
            .segment(&name)
            .segment("export")
            .with("format", format)
            .with_some("version", version);
        widgets::link("button", &file, label)
    };
    let tools = vec![
        forms::destructive(
            &page,
            "Delete",
            &link(&page, &name),
            format!("Delete {name} with all its versions and runs?"),
            Vec::new(),
        ),
        export("csv", "Export CSV"),
        export("jsonl", "Export JSON Lines"),
        widgets::link("button", &page.link("/evals/runs").with("dataset", &name), "Runs"),
        page.for_writers(widgets::link(
            "button primary",
            &page.link("/evals/case").with("dataset", &name),
            "Add a case",
        )),
    ];
    Ok(render(&page, Tab::Datasets, &name, tools, content))
}

fn shell_word(word: &str) -> String {
    let is_plain = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn case_row(page: &Page, dataset: &str, case: &Case, is_latest: bool) -> Vec<AnyView> {
    let edit = page.link("/evals/case").with("dataset", dataset).with("id", &case.id);
    let source = case.trace_id.map(|trace_id| widgets::link("", &page.session(trace_id), "Transcript"));
    let question = format!("Remove the case {}? Earlier versions of the dataset keep it.", case.id);
    let remove =
        forms::destructive(page, "Remove", &link(page, dataset), question, vec![hidden("id", &case.id)]);
    let excerpt = |value| {
        (input_excerpt(value, 300), crate::content::media_named_in(page, &value_text(value))).into_any()
    };
    vec![
        if is_latest { widgets::link("mono", &edit, case.id.clone()) } else { span("mono", case.id.clone()) },
        excerpt(&case.input),
        case.expected.as_ref().map_or_else(|| span("muted", "None yet"), excerpt),
        block("row actions", vec![source.into_any(), is_latest.then_some(remove).into_any()]),
    ]
}

fn versions(page: &Page, name: &str, versions: &[DatasetVersion]) -> AnyView {
    let row = |version: &DatasetVersion| {
        let counts = [(version.added, "added"), (version.changed, "changed"), (version.removed, "removed")];
        let changes: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, verb)| format!("{count} {verb}"))
            .collect();
        vec![
            widgets::link(
                "",
                &link(page, name).with("version", version.version),
                format!("Version {}", version.version),
            ),
            text(changes.join(", ")),
            span("muted", version.author.clone()),
            widgets::time_ago(version.created_at),
        ]
    };
    table(&["Version", "Change", "By", "#When"], versions.iter().rev().take(SHOWN_VERSIONS).map(row))
}

fn settings(page: &Page, fields: &Fields) -> AnyView {
    let controls = vec![
        fields.input("Description", "description", ""),
        graders_field(page, fields),
        hint(
            "A grader with no `expected` takes that of each case. With no graders, a run needs an exact match.",
        ),
    ];
    card(
        "Settings",
        Vec::new(),
        forms::editor(
            page,
            "card-body stack",
            controls,
            block("row", vec![button("button", "save", "Save")]),
        ),
    )
}

pub async fn act(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    fields: Fields,
) -> ApiResult<Response> {
    let (evals, project) = (&state.evals, &page.project);
    if fields.text("action") == "delete" {
        evals.delete_dataset(project, &name).await?;
        return Ok(go_to(&page.link("/evals/datasets")));
    }
    if fields.text("action") == "remove" {
        let how = Merge::Edit { remove: [fields.text("id").to_owned()].into() };
        let change = evals.change_cases(project, &name, &person, Vec::new(), how).await?;
        return Ok(saved(&page, &name, &change));
    }
    if let Some(version) = fields.parsed("version")? {
        return Ok(saved(&page, &name, &evals.revert_dataset(project, &name, &person, version).await?));
    }
    let save = async {
        let settings = DatasetSettings {
            name: name.clone(),
            description: Some(fields.text("description").into()),
            graders: Some(graders_from_text(fields.text("graders"))?),
        };
        evals.put_dataset(project, settings).await?;
        Ok(Flash::new("The settings are saved.").shown_at(&link(&page, &name)))
    };
    save.await.or_else(|error| {
        refused(error, |reason| {
            render(&page, Tab::Datasets, &name, Vec::new(), vec![reason, settings(&page, &fields)])
        })
    })
}
