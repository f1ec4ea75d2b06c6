//! Views of usage that users save to a dashboard. They follow its own panels, if it has a file.

use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, Project, Zone};
use spanledger_store::{Source, StoredDocument};
use utoipa::ToSchema;

use super::catalog::Entry;
use super::file::{self, Definition, FULL_WIDTH, MAX_PANELS, PanelType};
use crate::usage::groupings;
use crate::{QueryError, Reader, Result};

const COLLECTION: &str = "dashboard_views";
const MAX_NAME_LENGTH: usize = 100;
const ROWS_SHOWN: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SavedView {
    /// It replaces a view of the same title on that dashboard.
    pub title: String,
    /// As in the usage API.
    pub group_by: String,
    #[serde(default)]
    pub q: Filter,
    #[serde(default)]
    pub tz: Zone,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredView {
    title: String,
    group_by: String,
    filter: Filter,
    time_zone: Zone,
}

pub(super) async fn add_saved_views(
    reader: &Reader,
    project: &Project,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    let documents = reader.store.documents.list::<Vec<StoredView>>(COLLECTION, Some(project)).await?;
    for StoredDocument { key: name, value: views, .. } in documents {
        let position = entries.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
            let definition = Ok(Definition { title: None, description: None, panels: Vec::new() });
            entries.push(Entry { name, is_built_in: false, definition });
            entries.len() - 1
        });
        if let Ok(definition) = &mut entries[position].definition {
            definition.panels.extend(views.into_iter().map(panel));
        }
    }
    Ok(())
}

fn panel(view: StoredView) -> file::Panel {
    file::Panel {
        kind: PanelType::Usage,
        title: Some(view.title),
        description: None,
        width: FULL_WIDTH,
        pinned: false,
        filter: view.filter,
        source: Source::Calls,
        measures: Vec::new(),
        group_by: None,
        usage: Some((view.group_by, view.time_zone)),
        is_saved: true,
        kinds: Vec::new(),
        limit: ROWS_SHOWN,
    }
}

/// Returns the dashboard's name. `dashboard` is the name or the title of one that exists, or else the name of a new one.
pub async fn save_view(
    reader: &Reader,
    project: &Project,
    dashboard: &str,
    view: SavedView,
) -> Result<String> {
    let (dashboard, title) = (dashboard.trim(), view.title.trim());
    for (what, name) in [("dashboard", dashboard), ("view", title)] {
        let is_usable = name.chars().count() <= MAX_NAME_LENGTH && !name.contains(char::is_control);
        if !is_usable || name.trim_matches('.').is_empty() {
            return Err(QueryError::invalid(format!(
                "Give the {what} a name of 1 to {MAX_NAME_LENGTH} characters."
            )));
        }
    }
    if groupings(&view.group_by)?.is_empty() {
        return Err(QueryError::invalid("Group by at least one key, and then save the view."));
    }
    let entries = super::entries(reader, project).await?;
    let known = entries.iter().find(|entry| entry.name == dashboard);
    let known = known.or_else(|| entries.iter().find(|entry| entry.title().eq_ignore_ascii_case(dashboard)));
    let name = known.map_or(dashboard, |entry| &entry.name);
    let stored =
        StoredView { title: title.to_owned(), group_by: view.group_by, filter: view.q, time_zone: view.tz };
    change_views(reader, project, name, |views| {
        match views.iter().position(|known| known.title == title) {
            Some(position) => views[position] = stored,
            None if views.len() < MAX_PANELS => views.push(stored),
            None => {
                return Err(QueryError::invalid(format!(
                    "A dashboard has at most {MAX_PANELS} saved views."
                )));
            }
        }
        Ok(())
    })
    .await?;
    Ok(name.to_owned())
}

/// A dashboard without a file goes with its last view.
pub async fn remove_view(reader: &Reader, project: &Project, dashboard: &str, title: &str) -> Result<()> {
    change_views(reader, project, dashboard, |views| {
        let position = views.iter().position(|view| view.title == title);
        let missing =
            || QueryError::not_found(format!("The dashboard `{dashboard}` has no saved view `{title}`."));
        views.remove(position.ok_or_else(missing)?);
        Ok(())
    })
    .await
}

async fn change_views(
    reader: &Reader,
    project: &Project,
    dashboard: &str,
    change: impl FnOnce(&mut Vec<StoredView>) -> Result<()>,
) -> Result<()> {
    let documents = &reader.store.documents;
    let _lock = reader.store.locks.lock(project, &[format!("{COLLECTION} {dashboard}")]).await?;
    let mut views = documents.get(COLLECTION, Some(project), dashboard).await?.unwrap_or_default();
    change(&mut views)?;
    if views.is_empty() {
        return Ok(documents.delete(COLLECTION, Some(project), dashboard).await?);
    }
    Ok(documents.put(COLLECTION, Some(project), dashboard, &views).await?)
}
