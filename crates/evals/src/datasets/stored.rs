//! Datasets as stored, apart from the types that the API sends. A field may be added as an `Option`, but never renamed.

use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;

use super::{Dataset, DatasetProperties};
use crate::GraderSpec;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredDataset {
    pub name: String,
    pub description: String,
    pub graders: Vec<GraderSpec>,
    pub properties: Option<DatasetProperties>,
    pub created_at: Option<Timestamp>,
}

impl StoredDataset {
    pub fn new(name: &str) -> Self {
        let (description, graders) = (String::new(), Vec::new());
        Self {
            name: name.to_owned(),
            description,
            graders,
            properties: None,
            created_at: Some(Timestamp::now()),
        }
    }
}

impl From<StoredDataset> for Dataset {
    fn from(stored: StoredDataset) -> Self {
        Self { name: stored.name, description: stored.description, graders: stored.graders }
    }
}
