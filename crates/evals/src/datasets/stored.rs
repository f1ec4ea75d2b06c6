//! Datasets as stored, apart from the types that the API sends. A field may be added as an `Option`, but never renamed.

use serde::{Deserialize, Serialize};

use super::Dataset;
use crate::GraderSpec;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredDataset {
    name: String,
    description: String,
    graders: Vec<GraderSpec>,
}

impl From<Dataset> for StoredDataset {
    fn from(dataset: Dataset) -> Self {
        Self { name: dataset.name, description: dataset.description, graders: dataset.graders }
    }
}

impl From<StoredDataset> for Dataset {
    fn from(stored: StoredDataset) -> Self {
        Self { name: stored.name, description: stored.description, graders: stored.graders }
    }
}
