use std::fmt::{self, Display};

use leptos::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A URL on this server. It starts from a [`crate::Page`], and encodes whatever is added to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub(super) path: String,
    pub(super) query: Vec<(String, String)>,
}

impl Link {
    /// Adds one part to the path, such as an id.
    pub fn segment(mut self, part: impl Display) -> Self {
        self.path = format!(
            "{}/{}",
            self.path.trim_end_matches('/'),
            utf8_percent_encode(&part.to_string(), RESERVED)
        );
        self
    }

    /// Sets a parameter. An empty value removes it.
    pub fn with(self, name: &str, value: impl Display) -> Self {
        let (mut link, value) = (self.without(name), value.to_string());
        if !value.is_empty() {
            link.query.push((name.to_owned(), value));
        }
        link
    }

    /// Sets a parameter, or removes it for `None`.
    pub fn with_some(self, name: &str, value: Option<impl Display>) -> Self {
        self.with(name, value.map(|value| value.to_string()).unwrap_or_default())
    }

    pub fn without(mut self, name: &str) -> Self {
        self.query.retain(|(known, _)| known != name);
        self
    }

    pub fn without_all(self, names: &[&str]) -> Self {
        names.iter().fold(self, |link, name| link.without(name))
    }

    /// The same parameters at another page.
    pub fn with_path_of(self, other: Self) -> Self {
        Self { path: other.path, ..self }
    }

    pub fn href(&self) -> String {
        self.to_string()
    }

    /// The parameters as hidden fields, since a GET form drops those of its `action`.
    pub fn hidden_fields(&self) -> AnyView {
        let field = |(name, value): (String, String)| {
            view! { <input type="hidden" name=name value=value/> }.into_any()
        };
        self.query.iter().cloned().map(field).collect::<Vec<_>>().into_any()
    }
}

impl Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.path)?;
        for (position, (name, value)) in self.query.iter().enumerate() {
            let separator = if position == 0 { '?' } else { '&' };
            let (name, value) = (utf8_percent_encode(name, RESERVED), utf8_percent_encode(value, RESERVED));
            write!(formatter, "{separator}{name}={value}")?;
        }
        Ok(())
    }
}
