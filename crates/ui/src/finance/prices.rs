//! Your own prices, aliases and discounts.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::access::Permission;
use spanledger_api::{ApiError, ApiResult, AppState, Person};
use spanledger_finance::{DatedAlias, Discount, ListedPrice, ModelPrice, PriceEntry};
use spanledger_query::settling::settling_report;

use super::{Tab, render};
use crate::evals::parts::{block, hint, listing, text};
use crate::forms::{self, Fields, button, field, hidden, shown};
use crate::shell::Flash;
use crate::widgets::{self, span};
use crate::{Link, Page};

const TYPES: [(&str, &str); 3] = [("price", "Price"), ("alias", "Alias"), ("discount", "Discount")];
const RATES: [(&str, &str); 5] = [
    ("Input", "input"),
    ("Output", "output"),
    ("Cache read", "cache_read"),
    ("Cache write", "cache_write"),
    ("1-hour write", "cache_write_1h"),
];

/// `kind` is `price` or `alias`.
pub(crate) fn form_for(page: &Page, kind: &str, model: &str) -> Link {
    page.link("/finance/prices").with("type", kind).with("name", model)
}

pub async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let (entries, may_edit) = (state.finance.prices().await?, page.may(Permission::Manage));
    let edited = entries.iter().find(|entry| page.parameter("id") == Some(&entry.id));
    let rows = entries.iter().map(|entry| row(&page, entry, may_edit)).collect();
    let advice = "The built-in list prices the usual models. Add a price for your own model, an alias for a deployment's name, or your discount.";
    let content = vec![
        crate::settling::banner(&page, &settling_report(&state.reader, &page.project).await?),
        if may_edit {
            form(&page, edited)
        } else {
            hint("Prices apply to all projects, so only an admin can change them.")
        },
        listing(
            &["Type", "Model", "Provider", "Since", "Is", "#Actions"],
            rows,
            ("No prices of your own", advice),
        ),
    ];
    Ok(render(&page, Tab::Prices, "Prices", Vec::new(), content))
}

/// Its type, and the form's values.
fn values(entry: &PriceEntry) -> (&'static str, Vec<(&'static str, String)>) {
    match entry {
        PriceEntry::Price(price) => {
            let rates =
                [Some(price.input), price.output, price.cache_read, price.cache_write, price.cache_write_1h];
            let names = [
                ("name", price.name.clone()),
                ("provider", shown(price.provider.as_ref())),
                ("since", shown(price.since)),
            ];
            (
                "price",
                names
                    .into_iter()
                    .chain(RATES.iter().zip(rates).map(|((_, name), rate)| (*name, shown(rate))))
                    .collect(),
            )
        }
        PriceEntry::Alias(DatedAlias { name, model, since }) => {
            ("alias", vec![("name", name.clone()), ("model", model.clone()), ("since", shown(*since))])
        }
        PriceEntry::Discount(Discount { provider, model, percent, since }) => {
            let names = [("name", shown(model.as_ref())), ("provider", shown(provider.as_ref()))];
            (
                "discount",
                names
                    .into_iter()
                    .chain([("percent", percent.to_string()), ("since", shown(*since))])
                    .collect(),
            )
        }
    }
}

fn row(page: &Page, listed: &ListedPrice, may_edit: bool) -> Vec<AnyView> {
    let (kind, values) = values(&listed.entry);
    let fields = Fields::of(values);
    let meaning = match kind {
        "alias" => format!("Priced as {}", fields.text("model")),
        "discount" => format!("{}% off", fields.text("percent")),
        _ => {
            let rates =
                RATES.iter().filter_map(|(label, name)| Some(format!("{label} ${}", fields.optional(name)?)));
            format!("{}, per million tokens", rates.collect::<Vec<_>>().join(" · "))
        }
    };
    let (here, question) =
        (page.link("/finance/prices"), format!("Delete this {kind}? Past calls are priced again."));
    let removal = match listed.configured {
        true => span("muted nowrap", "From the configuration file"),
        false => may_edit
            .then(|| forms::destructive(page, "Delete", &here, question, vec![hidden("id", &listed.id)]))
            .into_any(),
    };
    let edit = may_edit
        .then(|| widgets::link("button small quiet", &here.with("id", &listed.id), "Edit"))
        .into_any();
    let or = |name, absent: &str| {
        fields.optional(name).map_or_else(|| span("muted", absent), |value| span("", value))
    };
    vec![
        text(crate::format::label(kind)),
        or("name", "Any"),
        or("provider", "Any"),
        or("since", "Always"),
        text(meaning),
        block("row actions", vec![edit, removal]),
    ]
}

fn form(page: &Page, edited: Option<&ListedPrice>) -> AnyView {
    let asked = TYPES
        .iter()
        .map(|(kind, _)| *kind)
        .find(|kind| page.parameter("type") == Some(kind))
        .unwrap_or("price");
    let (kind, values) =
        edited.map_or((asked, vec![("name", shown(page.parameter("name")))]), |listed| values(&listed.entry));
    let fields = Fields::of(values);
    let since = field(
        "Since, in UTC",
        view! { <input type="date" name="since" value=fields.text("since").to_owned()/> }.into_any(),
    );
    let provider = || fields.input("Provider", "provider", "Any");
    let (inputs, note) = match kind {
        "alias" => (
            vec![
                fields.input("Name in the spans", "name", "prod-chat"),
                fields.input("Is priced as", "model", "gpt-4o"),
                since,
            ],
            "For a deployment or a gateway's name.",
        ),
        "discount" => (
            vec![
                provider(),
                fields.input("Model", "name", "Any"),
                fields.number("Percent off", "percent"),
                since,
            ],
            "Name a provider, such as `anthropic`, a model, or both. One discount applies to a call: the model's before the provider's.",
        ),
        _ => (
            [fields.input("Model", "name", "our-model"), provider(), since]
                .into_iter()
                .chain(RATES.map(|(label, name)| fields.number(label, name)))
                .collect(),
            "US dollars per million tokens. An empty output price is the input's. An empty cache price follows the list, or else the input.",
        ),
    };
    let switch = TYPES
        .map(|(name, label)| (label.to_owned(), page.here().without("id").with("type", name), name == kind));
    let controls = vec![
        block(
            "row",
            vec![
                widgets::choices("switch", "Type", switch),
                hint("It applies to all projects at once, and to past calls from its first day."),
            ],
        ),
        block("change-fields", inputs),
        block(
            "row",
            vec![
                hint(note),
                hidden("type", kind),
                hidden("id", shown(edited.map(|listed| &listed.id))),
                button("button primary push", "", "Save"),
            ],
        ),
    ];
    forms::post(page, "card card-body stack", &page.link("/finance/prices"), controls)
}

pub async fn change(
    State(state): State<AppState>,
    page: Page,
    Person(author): Person,
    fields: Fields,
) -> ApiResult<Response> {
    let (finance, id) = (&state.finance, fields.text("id"));
    if fields.text("action") == "delete" {
        finance.delete_price(&author, id).await?;
    } else {
        let edited = finance.prices().await?.into_iter().find(|listed| listed.id == id);
        let saved =
            finance.put_price(&author, entry(&fields, edited.as_ref().map(|listed| &listed.entry))?).await?;
        // With another day, the earlier entry still holds until then.
        let since = |entry: &PriceEntry| Fields::of(values(entry).1).optional("since");
        if edited.is_some_and(|edited| {
            !edited.configured && edited.id != saved.id && since(&edited.entry) == since(&saved.entry)
        }) {
            finance.delete_price(&author, id).await?;
        }
    }
    Ok(Flash::new("Saved. New calls have these prices, and past calls are being priced again.")
        .shown_at(&page.link("/finance/prices")))
}

/// A price keeps what the form has no field for, such as its tiers.
fn entry(fields: &Fields, edited: Option<&PriceEntry>) -> ApiResult<PriceEntry> {
    let required = |name, label| {
        fields.parsed(name)?.ok_or_else(|| ApiError::bad_request(format!("Fill in “{label}”.")))
    };
    let (name, provider, since) =
        (fields.text("name").to_owned(), fields.optional("provider"), fields.parsed("since")?);
    Ok(match fields.text("type") {
        "alias" => PriceEntry::Alias(DatedAlias { name, model: fields.text("model").to_owned(), since }),
        "discount" => PriceEntry::Discount(Discount {
            provider,
            model: fields.optional("name"),
            percent: required("percent", "Percent off")?,
            since,
        }),
        _ => PriceEntry::Price(Box::new(ModelPrice {
            name,
            provider,
            since,
            input: required("input", "Input")?,
            output: fields.parsed("output")?,
            cache_read: fields.parsed("cache_read")?,
            cache_write: fields.parsed("cache_write")?,
            cache_write_1h: fields.parsed("cache_write_1h")?,
            ..if let Some(PriceEntry::Price(price)) = edited { *price.clone() } else { ModelPrice::default() }
        })),
    })
}
