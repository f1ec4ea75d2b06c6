//! What a form did, told once on the page that it redirects to. It travels in a cookie, so no link can forge it.

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::*;
use url::form_urlencoded;

use super::Link;
use crate::format;
use crate::widgets::{self, Tone};

pub(super) const COOKIE: &str = "spanledger_flash";
pub(super) const CLEARED: &str = "spanledger_flash=; Path=/; Max-Age=0";
/// Browsers drop a cookie of more than 4,096 bytes.
const MAX_ENCODED_BYTES: usize = 3_500;

#[derive(Clone, Debug)]
pub(crate) struct Flash {
    pub message: String,
    /// A new key, to be copied.
    pub secret: Option<String>,
}

impl Flash {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), secret: None }
    }

    pub(super) fn read(cookie: &str) -> Option<Self> {
        let field = |wanted: &str| {
            let mut fields = form_urlencoded::parse(cookie.as_bytes());
            fields.find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned())
        };
        Some(Self { message: field("message")?, secret: field("secret") })
    }

    fn encoded(&self, max_characters: usize) -> String {
        form_urlencoded::Serializer::new(String::new())
            .append_pair("message", &format::excerpt(&self.message, max_characters))
            .extend_pairs(self.secret.iter().map(|secret| ("secret", secret)))
            .finish()
    }

    pub fn shown_at(&self, target: &Link) -> Response {
        let mut encoded = self.encoded(MAX_ENCODED_BYTES / 2);
        if encoded.len() > MAX_ENCODED_BYTES {
            encoded = self.encoded(MAX_ENCODED_BYTES / 12);
        }
        let cookie = format!("{COOKIE}={encoded}; Path=/; Max-Age=60; HttpOnly; SameSite=Strict");
        let mut response = Redirect::to(&target.href()).into_response();
        response
            .headers_mut()
            .extend(HeaderValue::try_from(cookie).map(|cookie| (header::SET_COOKIE, cookie)));
        response
    }

    pub(super) fn view(&self) -> AnyView {
        let secret = self.secret.clone().map(|secret| {
            let copy = widgets::copy_button("Copy", secret.clone());
            view! { <div class="row"><code id="new-key">{secret}</code>{copy}</div> }.into_any()
        });
        let body = widgets::callout(Tone::Good, (widgets::paragraph(&self.message), secret).into_any());
        view! { <div role="status" id="outcome" class="flash">{body}</div> }.into_any()
    }
}
