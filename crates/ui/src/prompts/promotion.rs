//! What stands between a version and production: its forecast, its warnings, and the form that moves a label.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState, PathParams, Person};
use spanledger_evals::{LATEST, PRODUCTION, PromptDetail, RegisteredVersion, WantedVersion};
use spanledger_query::prompts::{Forecast, Replayed};
use spanledger_query::{Measure, SelectionParams, Source, Unit};

use super::compare::change_row;
use super::{label_badge, link};
use crate::evals::parts::{card, hint, padded};
use crate::forms::{self, Fields};
use crate::lists::drill_down;
use crate::shell::Flash;
use crate::widgets::{self, Tone, div, paragraph};
use crate::{Page, format};

const PERIOD: &str = "7d";

pub(super) async fn cards(
    state: &AppState,
    page: &Page,
    detail: &PromptDetail,
    version: &RegisteredVersion,
) -> ApiResult<AnyView> {
    let q = page.parameter("q").map(str::to_owned);
    let week = SelectionParams { q, range: Some(PERIOD.to_owned()), ..SelectionParams::default() }
        .selection(&page.project)?;
    let forecast = state
        .registry
        .forecast(&state.reader, &week, &version.name, &WantedVersion::number(version.version))
        .await?;
    let warnings =
        forecast.warnings.iter().map(|warning| widgets::callout(Tone::Warn, paragraph(&warning.message)));
    let outlook = card("On last week's traffic", Vec::new(), outlook(page, &forecast));
    Ok(div("stack", warnings.chain([outlook, labels(page, detail, version)])))
}

fn calls(count: u64) -> String {
    format::plural(count, "call", "calls")
}

/// What the forecast rests on, and what it leaves out.
fn caveats(forecast: &Forecast) -> AnyView {
    let mut notes = Vec::new();
    if forecast.replayed_calls == forecast.calls {
        notes.push("An estimate: each call was rebuilt with this version, and the replies are taken to stay the same.".to_owned());
    } else if forecast.replayed_calls > 0 {
        let replayed = calls(forecast.replayed_calls);
        notes.push(format!("An estimate, scaled up from {replayed} rebuilt with this version. The replies are taken to stay the same."));
    }
    if forecast.unmatched_calls > 0 {
        let unmatched = calls(forecast.unmatched_calls);
        notes.push(format!("{unmatched} could not be rebuilt: the prompt was not recorded, or its version is not in the registry, or has another text there."));
    }
    notes.extend((forecast.unpriced_calls > 0).then(|| {
        format!(
            "{} had no usage, or no price as it was or with this version.",
            calls(forecast.unpriced_calls)
        )
    }));
    notes.extend(
        forecast.model.as_ref().map(|model| {
            format!("This version names `{model}`, whose prices apply to the same token counts. The app is taken to ask for its cache where that is needed.")
        }),
    );
    if !forecast.unknown_variables.is_empty() {
        let names = forecast.unknown_variables.join("`, `");
        notes.push(format!(
            "No value was recorded for `{names}`. It counts as empty, and as different in each call."
        ));
    }
    hint(&notes.join(" "))
}

fn outlook(page: &Page, forecast: &Forecast) -> AnyView {
    if forecast.calls == 0 {
        return padded(vec![hint(
            "No call of the last seven days names this prompt, so there is nothing to work out a cost from.",
        )]);
    }
    let target = drill_down::link(page, "", Source::Calls, Measure::Cost, None)
        .with("q", &forecast.q)
        .with("range", PERIOD);
    let actual = (
        widgets::link("", &target, format::money(forecast.actual_usd)),
        format!(" for {}.", calls(forecast.calls)),
    );
    if let Some([low, high]) = forecast.range_usd.map(|range| range.map(format::money)) {
        let verdict = view! { <p id="forecast"><strong>{format!("Between {low} and {high}")}</strong>" with this version, against "{actual}</p> };
        let cause = "The recorded prompts don't show where one variable ends and the next begins. A distinct line between them would.";
        return padded(vec![verdict.into_any(), hint(cause), caveats(forecast)]);
    }
    let Some(cost) = forecast.forecast_usd else {
        let verdict =
            view! { <p id="forecast"><strong>"Can't tell."</strong>" The known cost was "{actual}</p> };
        return padded(vec![verdict.into_any(), caveats(forecast)]);
    };
    let figure = |label: &str, unit, rise, of: &dyn Fn(&Replayed) -> f64| {
        change_row(
            label.to_owned().into_any(),
            unit,
            rise,
            Some(of(&forecast.before)),
            Some(of(&forecast.after)),
        )
    };
    let count = forecast.replayed_calls as f64;
    let rows = vec![
        figure("Cost per call", Unit::Usd, Tone::Bad, &|side| side.cost_usd.usd() / count),
        figure("Input tokens per call", Unit::Tokens, Tone::Neutral, &|side| {
            side.input_tokens as f64 / count
        }),
        figure("Input read from the cache", Unit::Ratio, Tone::Good, &|side| {
            side.cache_read_tokens as f64 / side.input_tokens.max(1) as f64
        }),
    ];
    let verdict = view! { <p id="forecast"><strong>{format!("About {}", format::money(cost))}</strong>" with this version, against "{actual}</p> };
    let figures =
        widgets::table(&["Of the rebuilt calls", "#As it was", "#With this version", "#Change"], rows);
    (padded(vec![verdict.into_any()]), figures, padded(vec![caveats(forecast)])).into_any()
}

fn labels(page: &Page, detail: &PromptDetail, version: &RegisteredVersion) -> AnyView {
    let (target, number) =
        (link(page, &version.name), || forms::hidden("version", version.version.to_string()));
    let own = version.labels.iter().filter(|label| *label != LATEST).map(|label| {
        let question = format!("Remove the label {label}? Apps that ask for it will then get no prompt.");
        let remove = forms::destructive(
            page,
            "Remove",
            &target,
            question,
            vec![number(), forms::hidden("label", label)],
        );
        div("row", [label_badge(label, label.clone()), remove])
    });
    let state = match detail.prompt.labels.get(PRODUCTION) {
        Some(number) if *number == version.version => "Apps that name no label get this version.".to_owned(),
        Some(number) => format!("Apps that name no label get version {number}, which has `{PRODUCTION}`."),
        None => format!("No version has `{PRODUCTION}` yet, so apps that name no label get none."),
    };
    let is_in_production = version.labels.iter().any(|label| label == PRODUCTION);
    let fields =
        Fields::of([("label", if is_in_production { String::new() } else { PRODUCTION.to_owned() })]);
    let known = detail.prompt.labels.keys().filter(|label| *label != LATEST).cloned().collect();
    let controls = vec![
        number(),
        fields.suggesting("Label", "label", known),
        forms::button("button primary", "label", "Put on this version"),
    ];
    card(
        "Labels",
        Vec::new(),
        padded(vec![
            hint(&state),
            div("row wrap", own),
            forms::post(page, "row wrap bottom", &target, controls),
        ]),
    )
}

fn changed_meanwhile() -> ApiError {
    ApiError::conflict("The labels have changed since this page was shown. Reload it.")
}

pub(super) async fn act(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    fields: Fields,
) -> ApiResult<Response> {
    let (registry, project, label) = (&state.registry, &page.project, fields.text("label"));
    // Someone else may have moved a label since the page was shown.
    let holders = registry.detail(project, &name)?.prompt.labels;
    let (holder, is_confirmed) = (holders.get(label).copied(), fields.optional("confirmed").is_some());
    let (message, target) = match (fields.text("action"), fields.parsed::<u32>("version")?) {
        ("label", Some(number)) => {
            if let Some(holder) =
                holder.filter(|holder| *holder != number && label != LATEST && !is_confirmed)
            {
                return Err(forms::unconfirmed(format!(
                    "Move {label} from version {holder} to {number}? Apps that ask for it will then get version {number}."
                )));
            }
            registry.move_labels(project, &person, &name, &[label.to_owned()], number).await?;
            (
                format!("Version {number} now has the label `{label}`."),
                link(&page, &name).with("version", number),
            )
        }
        ("remove", Some(number)) => {
            if holder != Some(number) {
                return Err(changed_meanwhile());
            }
            registry.remove_label(project, &person, &name, label).await?;
            (format!("The label `{label}` is removed."), link(&page, &name).with("version", number))
        }
        ("delete", Some(number)) => {
            let shown: Vec<&str> = fields.text("labels").split(',').collect();
            if holders
                .iter()
                .any(|(label, holder)| *holder == number && label != LATEST && !shown.contains(&&**label))
            {
                return Err(changed_meanwhile());
            }
            registry.delete(project, &person, &name, &WantedVersion::number(number)).await?;
            let rest = registry.detail(project, &name).map(|_| link(&page, &name));
            (format!("Version {number} is deleted."), rest.unwrap_or_else(|_| page.link("/prompts")))
        }
        ("delete all", _) => {
            registry.delete(project, &person, &name, &WantedVersion::default()).await?;
            (format!("The prompt `{name}` is deleted."), page.link("/prompts"))
        }
        _ => return Err(ApiError::bad_request("This form is not whole. Reload the page.")),
    };
    Ok(Flash::new(message).shown_at(&target))
}
