//! A dataset item's fields as those of a case, and back. What a case has no field for stands in its metadata.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use spanledger_evals::dataset_id;
use spanledger_model::{Case, MediaReference, Project, TraceId};
use spanledger_store::CaseRecord;

use super::signed::Origin;
use crate::{ApiResult, AppState};

/// Metadata that is no object.
const WHOLE_METADATA: &str = "langfuse.metadata";
/// Only where it is not our own id for the trace.
const SOURCE_TRACE: &str = "langfuse.source_trace_id";
const SOURCE_OBSERVATION: &str = "langfuse.source_observation_id";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Active,
    Archived,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewItem {
    pub dataset_name: String,
    pub id: Option<String>,
    input: Option<Value>,
    expected_output: Option<Value>,
    metadata: Option<Value>,
    source_trace_id: Option<String>,
    source_observation_id: Option<String>,
    status: Option<Status>,
}

impl NewItem {
    pub fn is_archived(&self) -> bool {
        self.status == Some(Status::Archived)
    }

    /// A field that is not given stays as it was. Of a removed item, only where this sets its status.
    pub fn applied_to(self, id: &str, earlier: Option<&CaseRecord>) -> Case {
        let earlier = earlier.filter(|earlier| !earlier.is_removed || self.status.is_some());
        let mut case = earlier
            .map_or_else(|| Case { id: id.to_owned(), ..Case::default() }, |earlier| earlier.case.clone());
        case.input = self.input.unwrap_or(case.input);
        case.expected = self.expected_output.or(case.expected);
        if let Some(metadata) = self.metadata {
            case.metadata.retain(|key, _| [SOURCE_TRACE, SOURCE_OBSERVATION].contains(&key.as_str()));
            case.metadata.extend(match metadata {
                Value::Object(members) => members,
                whole => Map::from_iter([(WHOLE_METADATA.to_owned(), whole)]),
            });
        }
        if let Some(source) = self.source_trace_id {
            let trace_id = *case.trace_id.insert(TraceId::from_any(&source));
            case.metadata.shift_remove(SOURCE_TRACE);
            case.metadata
                .extend((source != trace_id.to_string()).then(|| (SOURCE_TRACE.to_owned(), source.into())));
        }
        case.metadata.extend(self.source_observation_id.map(|id| (SOURCE_OBSERVATION.to_owned(), id.into())));
        case.keep_long_numbers_as_text();
        case
    }
}

pub(super) fn written(project: &Project, id: &str, record: &CaseRecord) -> Value {
    let (case, mut metadata) = (&record.case, record.case.metadata.clone());
    let [whole, source_trace, source_observation] =
        [WHOLE_METADATA, SOURCE_TRACE, SOURCE_OBSERVATION].map(|key| metadata.shift_remove(key));
    json!({
        "id": id,
        "status": if record.is_removed { "ARCHIVED" } else { "ACTIVE" },
        "input": case.input,
        "expectedOutput": case.expected,
        "metadata": whole.or((!metadata.is_empty()).then(|| metadata.into())),
        "sourceTraceId": source_trace.unwrap_or(json!(case.trace_id)),
        "sourceObservationId": source_observation,
        "datasetId": dataset_id(project, &record.dataset),
        "datasetName": record.dataset,
        "createdAt": record.created_at,
        "updatedAt": record.updated_at,
    })
}

/// The media of a written item, each with its place as a JSONPath.
pub(super) async fn media_references(
    state: &AppState,
    project: &Project,
    origin: &Origin,
    item: &Value,
) -> ApiResult<Vec<Value>> {
    let mut references = Vec::new();
    for field in ["input", "expectedOutput", "metadata"] {
        let mut pending = vec![("$".to_owned(), &item[field])];
        while let Some((path, value)) = pending.pop() {
            match value {
                Value::Object(members) => {
                    pending.extend(members.iter().map(|(key, inner)| (format!("{path}['{key}']"), inner)))
                }
                Value::Array(items) => pending.extend(
                    items.iter().enumerate().map(|(index, inner)| (format!("{path}[{index}]"), inner)),
                ),
                _ => {}
            }
            let Some(reference) = value.as_str().and_then(MediaReference::parse) else { continue };
            if let Some(media) = super::media::describe(state, project, origin, reference.id).await? {
                references.push(json!({"field": field, "referenceString": reference.text, "jsonPath": path, "media": media}));
            }
        }
    }
    Ok(references)
}
