use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, Project};
use spanledger_store::StoredDocument;
use utoipa::ToSchema;

use super::List;
use crate::{QueryError, Reader, Result};

const COLLECTION: &str = "saved_filters";
const MAX_NAME_LENGTH: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct SavedFilter {
    pub name: String,
    pub q: String,
    pub list: List,
}

#[derive(Serialize, Deserialize)]
struct StoredFilter {
    q: String,
    #[serde(default)]
    list: List,
}

/// In order of name.
pub async fn saved_filters(reader: &Reader, project: &Project) -> Result<Vec<SavedFilter>> {
    let stored = reader.store.documents.list(COLLECTION, Some(project)).await?;
    let saved =
        |StoredDocument { key, value: StoredFilter { q, list }, .. }| SavedFilter { name: key, q, list };
    Ok(stored.into_iter().map(saved).collect())
}

/// It replaces one of the same name.
pub async fn save_filter(
    reader: &Reader,
    project: &Project,
    name: &str,
    list: List,
    q: &str,
) -> Result<SavedFilter> {
    let name = name.trim();
    if !(1..=MAX_NAME_LENGTH).contains(&name.chars().count()) {
        return Err(QueryError::invalid(format!(
            "Give the filter a name of 1 to {MAX_NAME_LENGTH} characters."
        )));
    }
    let stored = StoredFilter { q: q.parse::<Filter>()?.into(), list };
    reader.store.documents.put(COLLECTION, Some(project), name, &stored).await?;
    Ok(SavedFilter { name: name.to_owned(), q: stored.q, list })
}

pub async fn delete_saved_filter(reader: &Reader, project: &Project, name: &str) -> Result<()> {
    Ok(reader.store.documents.delete(COLLECTION, Some(project), name).await?)
}
