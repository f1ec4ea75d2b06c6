//! Reading the audit log. An admin of the server reads all of it, and an admin of some projects theirs.

use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;
use spanledger_query::SelectionParams;
use spanledger_query::spreadsheet::{csv_file, guarded, headings};
use spanledger_store::AuditQuery;
pub use spanledger_store::{AuditAction, AuditEntry};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::access::Caller;
use crate::download::Format;
use crate::{ApiError, ApiResult, AppState, QueryParams};

const DEFAULT_ENTRIES: usize = 100;
pub const MAX_ENTRIES: usize = 100_000;

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(list_audit_log))
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditParameters {
    #[param(inline)]
    pub action: Option<AuditAction>,
    pub actor: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<Timestamp>,
    /// 100 unless given, and at most 100,000.
    pub limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct AuditPage {
    /// The newest first.
    pub items: Vec<AuditEntry>,
    pub next_cursor: Option<Timestamp>,
}

pub async fn audit_log(state: &AppState, caller: &Caller, wanted: AuditParameters) -> ApiResult<AuditPage> {
    let AuditParameters { action, actor, from, to, cursor, limit } = wanted;
    let limit = limit.unwrap_or(DEFAULT_ENTRIES);
    if !(1..=MAX_ENTRIES).contains(&limit) {
        return Err(ApiError::bad_request(format!("Give `limit` as a number from 1 to {MAX_ENTRIES}.")));
    }
    let (from, to) = SelectionParams { from, to, ..SelectionParams::default() }.times()?;
    let projects = caller.administered_projects();
    let query = AuditQuery { projects, action, actor, from, before: cursor.or(to), limit: limit + 1 };
    let mut items = state.store.audit.entries(&query).await?;
    let next_cursor = (items.len() > limit).then(|| items[limit - 1].time);
    items.truncate(limit);
    Ok(AuditPage { items, next_cursor })
}

impl AuditPage {
    fn to_csv(&self) -> Vec<u8> {
        let row = |AuditEntry { time, actor, action, project, subject }: &AuditEntry| {
            let texts =
                [actor.as_str(), action, project.as_ref().map_or("", |project| project.as_str()), subject];
            [time.to_string()].into_iter().chain(texts.map(|text| guarded(text).into_owned())).collect()
        };
        let names = headings(&["time", "actor", "action", "project", "subject"]);
        csv_file([names].into_iter().chain(self.items.iter().map(row)))
    }
}

/// Who did what, and when.
#[utoipa::path(get, path = "/api/v1/audit-log", params(AuditParameters, Format), responses((status = OK, body = AuditPage)))]
async fn list_audit_log(
    State(state): State<AppState>,
    caller: Caller,
    QueryParams(wanted): QueryParams<AuditParameters>,
    QueryParams(format): QueryParams<Format>,
) -> ApiResult<Response> {
    Ok(format.answer("audit-log", audit_log(&state, &caller, wanted).await?, AuditPage::to_csv))
}
