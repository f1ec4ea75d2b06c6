use std::collections::BTreeMap;
use std::fmt;

use regex::Regex;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedactionConfig {
    /// Well-known formats of keys and tokens, and private keys.
    pub secrets: bool,
    pub email: bool,
    pub phone: bool,
    pub card: bool,
    /// Regular expressions by name. A match is marked `custom_NAME`.
    #[serde(deserialize_with = "named_patterns")]
    pub custom: BTreeMap<String, Pattern>,
    /// Keys the markers of values that could be guessed: all but `secrets`. Without it, a random one is used.
    pub salt: Option<String>,
}

impl Default for RedactionConfig {
    fn default() -> Self {
        Self { secrets: true, email: false, phone: false, card: false, custom: BTreeMap::new(), salt: None }
    }
}

impl RedactionConfig {
    pub fn lacks_salt(&self) -> bool {
        self.salt.is_none() && (self.email || self.phone || self.card || !self.custom.is_empty())
    }
}

/// Keeps the salt out of logs.
impl fmt::Debug for RedactionConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RedactionConfig").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub(super) Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        Regex::new(&pattern).map(Self)
    }
}

/// A name becomes part of a marker, which must need no escaping anywhere.
fn named_patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Pattern>, D::Error> {
    let patterns = BTreeMap::<String, Pattern>::deserialize(deserializer)?;
    let is_plain = |name: &str| {
        (1..=40).contains(&name.len())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    };
    match patterns.keys().find(|name| !is_plain(name)) {
        Some(name) => Err(D::Error::custom(format!(
            "the pattern name {name:?} must be 1 to 40 lower-case letters, digits or underscores"
        ))),
        None => Ok(patterns),
    }
}
