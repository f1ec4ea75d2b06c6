//! Forms: drawing their fields, and reading what was sent.

use std::collections::HashMap;
use std::str::FromStr;

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::*;
use serde::de::DeserializeOwned;
use spanledger_api::{ApiError, ApiResult, FormBody};

use crate::widgets::{self, Tone};
use crate::{Link, Page};

/// The values of a form. An empty one is absent.
#[derive(Default)]
pub struct Fields(HashMap<String, String>);

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let FormBody::<HashMap<String, String>>(values) = FormBody::from_request(request, state).await?;
        // A browser sends every line break as CRLF.
        Ok(Self(values.into_iter().map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect()))
    }
}

impl Fields {
    pub fn of<'a>(values: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        Self(values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// As it was typed, even if empty.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> &str {
        self.raw(name).unwrap_or_default().trim()
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        Some(self.text(name).to_owned()).filter(|text| !text.is_empty())
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> ApiResult<Option<T>> {
        self.optional(name).map(|text| text.parse().map_err(|_| self.refusal(name))).transpose()
    }

    /// A variant of an enum, by its name in JSON.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> ApiResult<Option<T>> {
        self.optional(name)
            .map(|text| serde_json::from_value(text.into()).map_err(|_| self.refusal(name)))
            .transpose()
    }

    fn refusal(&self, name: &str) -> ApiError {
        ApiError::bad_request(format!("`{}` does not fit the field `{name}`.", self.text(name)))
    }

    pub fn input(&self, label: &'static str, name: &'static str, placeholder: &'static str) -> AnyView {
        let value = self.text(name).to_owned();
        field(
            label,
            view! { <input name=name value=value placeholder=placeholder autocomplete="off"/> }.into_any(),
        )
    }

    /// An input that offers the values that exist already.
    pub fn suggesting(&self, label: &'static str, name: &'static str, known: Vec<String>) -> AnyView {
        let (list, value) = (format!("known-{name}-{}", label.len()), self.text(name).to_owned());
        let options: Vec<AnyView> =
            known.into_iter().map(|known| view! { <option value=known></option> }.into_any()).collect();
        let input = view! { <input name=name value=value list=list.clone() autocomplete="off"/><datalist id=list.clone()>{options}</datalist> };
        field(label, input.into_any())
    }

    pub fn number(&self, label: &'static str, name: &'static str) -> AnyView {
        field(
            label,
            view! { <input type="number" step="any" name=name value=self.text(name).to_owned()/> }.into_any(),
        )
    }

    pub fn area(&self, label: impl Into<String>, name: &str, rows: u32) -> AnyView {
        field(label, widgets::text_area(name, rows, self.raw(name).unwrap_or_default()))
    }

    /// Each option is a value and its label.
    pub fn select(
        &self,
        label: &'static str,
        name: &'static str,
        options: impl IntoIterator<Item = (String, String)>,
    ) -> AnyView {
        let option = |(value, label): (String, String)| {
            view! { <option value=value.clone() selected={value == self.text(name)}>{label}</option> }
                .into_any()
        };
        field(
            label,
            view! { <select name=name>{options.into_iter().map(option).collect::<Vec<_>>()}</select> }
                .into_any(),
        )
    }

    pub fn checkbox(&self, label: impl Into<String>, name: impl Into<String>) -> AnyView {
        let name: String = name.into();
        let is_checked = self.optional(&name).is_some();
        view! { <label class="row"><input type="checkbox" name=name value="true" checked=is_checked/>{label.into()}</label> }.into_any()
    }

    pub fn hidden(&self, name: &'static str) -> AnyView {
        hidden(name, self.text(name))
    }
}

pub fn options(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(value, label)| (value.to_string(), label.to_string())).collect()
}

pub fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn field(label: impl Into<String>, control: AnyView) -> AnyView {
    view! { <label class="field">{label.into()} {control}</label> }.into_any()
}

pub fn hidden(name: &'static str, value: impl Into<String>) -> AnyView {
    view! { <input type="hidden" name=name value=value.into()/> }.into_any()
}

/// It sends `action`, unless that is empty.
pub fn button(class: &'static str, action: &'static str, label: &'static str) -> AnyView {
    view! { <button class=class name=(!action.is_empty()).then_some("action") value=action>{label}</button> }
        .into_any()
}

/// Nothing, for a role that cannot send it.
pub fn post(page: &Page, class: &'static str, target: &Link, children: Vec<AnyView>) -> AnyView {
    page.for_writers(
        view! { <form method="post" action=target.href() class=class>{children}</form> }.into_any(),
    )
}

/// A form that posts to its own page. A role that cannot send it can still read its fields.
pub fn editor(page: &Page, class: &'static str, fields: Vec<AnyView>, buttons: AnyView) -> AnyView {
    if !page.may_write {
        return view! { <fieldset class=class disabled=true>{fields}</fieldset> }.into_any();
    }
    view! { <form method="post" action=page.here().href() class=class data-result="">{fields}{buttons}</form> }.into_any()
}

pub fn get(class: &'static str, target: &Link, children: Vec<AnyView>) -> AnyView {
    view! { <form action=target.href() class=class>{target.hidden_fields()} {children}</form> }.into_any()
}

/// A button that asks first, and then sends its label in lower case as the action.
pub fn destructive(
    page: &Page,
    label: &'static str,
    target: &Link,
    question: String,
    fields: Vec<AnyView>,
) -> AnyView {
    let button = view! { <button class="button small quiet danger" name="action" value=label.to_lowercase()>{label}</button> };
    let form = view! { <form method="post" action=target.href() data-confirm=question>{fields} {button.into_any()}</form> };
    page.for_writers(form.into_any())
}

/// `forms.js` asks the question, and then sends the form again with `confirmed`.
pub fn unconfirmed(question: String) -> ApiError {
    ApiError::new(StatusCode::PRECONDITION_REQUIRED, "unconfirmed", question)
}

pub fn go_to(target: &Link) -> Response {
    Redirect::to(&target.href()).into_response()
}

/// Answers a refused form with the page that `render` makes around the reason. Other errors stay errors.
pub fn refused(error: ApiError, render: impl FnOnce(AnyView) -> Response) -> ApiResult<Response> {
    if ![StatusCode::BAD_REQUEST, StatusCode::BAD_GATEWAY].contains(&error.status) {
        return Err(error);
    }
    Ok((error.status, render(reason(&error))).into_response())
}

/// `forms.js` moves its words into the form that was sent.
pub fn reason(error: &ApiError) -> AnyView {
    widgets::callout(
        Tone::Bad,
        view! { <p role="alert" class="refusal">{widgets::prose(&error.message)}</p> }.into_any(),
    )
}
