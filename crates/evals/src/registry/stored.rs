//! Prompts as stored, apart from the types that the API sends. A field may be added as an `Option`, but never renamed.
//!
//! A version is written first, under a random key, and counts once the prompt's head names it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{Template, Timestamp};
use spanledger_query::prompts::SeenVersion;

pub(super) const HEADS: &str = "prompts";
pub(super) const VERSIONS: &str = "prompt_versions";

/// All of a prompt that changes. It outlasts its versions, so that no number is given out twice.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Head {
    /// The key of each.
    pub versions: BTreeMap<u32, String>,
    pub highest_version: u32,
    pub labels: BTreeMap<String, u32>,
    pub tags: Vec<String>,
    /// Oldest first.
    pub history: Vec<StoredMove>,
    pub updated_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredMove {
    pub label: String,
    pub from: Option<u32>,
    pub to: Option<u32>,
    pub author: String,
    pub time: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredVersion {
    pub template: Template,
    pub config: Value,
    pub message: Option<String>,
    pub author: String,
    pub created_at: Timestamp,
    pub seen_as: Option<SeenVersion>,
}
