//! The audit log: who did what, and when.

use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};

use crate::Result;
use crate::columns::Columns;
use crate::connection::Database;
use crate::sql::Sql;

/// Its name is stored, so it never changes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display, strum::VariantNames, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditAction {
    SignedIn,
    SignInRefused,
    SignInLinkMade,
    SignedOut,
    AccountMade,
    AccountDeleted,
    PasswordSet,
    RoleSet,
    KeyMade,
    KeyRevoked,
    Erased,
    Exported,
    SqlRun,
    PriceSet,
    PriceDeleted,
    LabelMoved,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct AuditEntry {
    pub time: Timestamp,
    /// An account's name, `key NAME`, `command line`, or `local` on an open server.
    pub actor: String,
    pub action: String,
    /// Null for what concerns the whole server.
    pub project: Option<Project>,
    pub subject: String,
}

#[derive(Default)]
pub struct AuditQuery {
    /// `None` is all, and what concerns the whole server.
    pub projects: Option<Vec<Project>>,
    pub action: Option<AuditAction>,
    pub actor: Option<String>,
    pub from: Option<Timestamp>,
    pub before: Option<Timestamp>,
    pub limit: usize,
}

#[derive(clickhouse::Row, Deserialize)]
struct EntryRow {
    time: i64,
    actor: String,
    action: String,
    project: String,
    subject: String,
}

#[derive(Clone)]
pub struct Audit {
    pub(crate) database: Database,
}

impl Audit {
    /// `subject` must hold no content and no secret. The deed is done by now, so a failure to store it only goes to the
    /// server's log, which has every entry anyway.
    pub async fn record(&self, actor: &str, action: AuditAction, project: Option<&Project>, subject: &str) {
        let (action, project) = (action.to_string(), project.map_or("", Project::as_str));
        tracing::info!(target: "spanledger::audit", actor, action, project, subject);
        let row = Columns::new(&[()])
            .number("time", |()| Timestamp::now().0)
            .number("nonce", |()| fastrand::u64(..))
            .text("actor", |()| actor)
            .text("action", |()| &action)
            .text("project", |()| project)
            .text("subject", |()| subject)
            .finish();
        if let Err(error) = async { self.database.insert("audit_log", &row?).await }.await {
            tracing::error!(%error, actor, action, project, subject, "this is missing from the audit log");
        }
    }

    /// The newest first.
    pub async fn entries(&self, query: &AuditQuery) -> Result<Vec<AuditEntry>> {
        let names = |projects: &Vec<Project>| {
            Sql::new("AND project IN ?").bind_all(projects.iter().map(Project::as_str))
        };
        let conditions = [
            query.projects.as_ref().map(names),
            query.action.map(|action| Sql::new("AND action = ?").bind(action.to_string())),
            query.actor.as_ref().map(|actor| Sql::new("AND actor = ?").bind(actor)),
        ];
        let sql = Sql::new(
            "SELECT time, actor, action, project, subject FROM audit_log FINAL WHERE time >= ? AND time < ?",
        )
        .bind(query.from.unwrap_or(Timestamp::MIN))
        .bind(query.before.unwrap_or(Timestamp::MAX));
        let sql = conditions.into_iter().flatten().fold(sql, Sql::append).then("ORDER BY time DESC LIMIT ?");
        let read = |EntryRow { time, actor, action, project, subject }| AuditEntry {
            time: Timestamp(time),
            actor,
            action,
            project: project.parse().ok(),
            subject,
        };
        Ok(self.database.fetch_all(sql.bind(query.limit)).await?.into_iter().map(read).collect())
    }
}
