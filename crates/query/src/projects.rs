use serde::Serialize;
use spanledger_model::{Project, Timestamp, TraceId};
use utoipa::ToSchema;

use crate::{Reader, Result};

#[derive(Serialize, ToSchema)]
pub struct ProjectSummary {
    pub name: Project,
    pub last_trace_time: Option<Timestamp>,
}

pub async fn list_projects(reader: &Reader) -> Result<Vec<ProjectSummary>> {
    let stored = reader.store.lists.projects().await?.into_iter();
    let mut projects: Vec<_> =
        stored.map(|(name, latest)| ProjectSummary { name, last_trace_time: Some(latest) }).collect();
    if projects.iter().all(|project| project.name != Project::default()) {
        projects.insert(0, ProjectSummary { name: Project::default(), last_trace_time: None });
    }
    Ok(projects)
}

/// For an address that names a trace and no project.
pub async fn project_of_trace(
    reader: &Reader,
    among: Vec<ProjectSummary>,
    trace_id: TraceId,
) -> Result<Option<Project>> {
    for project in among {
        if reader.store.bounds.of_traces(&project.name, &[trace_id]).await?.is_some() {
            return Ok(Some(project.name));
        }
    }
    Ok(None)
}
