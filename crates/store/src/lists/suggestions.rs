//! The values that a project has lately had, to complete a filter with.

use spanledger_model::filter::Field;
use spanledger_model::{Project, Timestamp};

use crate::sql::Sql;
use crate::{Lists, Result, TimeRange};

const RECENT_TRACES: usize = 20_000;
/// Attributes and span names take far longer to read.
const RECENT_TRACES_FOR_SPANS: usize = 2_000;

#[derive(Clone, Debug)]
pub enum ValueSource {
    Field(Field),
    AttributeKeys,
    Attribute(String),
    ScoreNames,
    ScoreLabels(String),
}

impl ValueSource {
    /// A table, and an array of the values in one of its rows.
    fn place(&self) -> Option<(&'static str, Sql)> {
        let (table, values) = match self {
            Self::Attribute(key) => {
                return Some(("spans", Sql::new("[attribute_values[indexOf(attribute_keys, ?)]]").bind(key)));
            }
            Self::ScoreLabels(name) => {
                return Some(("scores", Sql::new("[if(name = ?, label, '')]").bind(name)));
            }
            Self::ScoreNames => ("scores", "[name]"),
            Self::AttributeKeys => ("spans", "attribute_keys"),
            Self::Field(Field::Name) => ("spans", "[name]"),
            Self::Field(Field::Prompt) => ("calls", "[prompt_name, prompt_version]"),
            Self::Field(Field::Model) => ("traces", "models"),
            Self::Field(Field::Provider) => ("traces", "providers"),
            Self::Field(Field::Service) => ("traces", "[service]"),
            Self::Field(Field::Release) => ("traces", "[release]"),
            Self::Field(Field::Environment) => ("traces", "[environment]"),
            Self::Field(Field::User) => ("traces", "[user_id]"),
            Self::Field(Field::Session) => ("traces", "[session_key]"),
            Self::Field(Field::Agent) => ("traces", "agents"),
            Self::Field(Field::Tool) => ("traces", "tools"),
            Self::Field(Field::Mcp) => ("traces", "mcp_servers"),
            Self::Field(Field::PromptVersion) => ("traces", "prompt_versions"),
            Self::Field(Field::Guardrail) => ("traces", "guardrails"),
            Self::Field(Field::Tag) => ("traces", "tags"),
            Self::Field(Field::Document) => ("traces", "documents"),
            Self::Field(Field::Library) => ("traces", "libraries"),
            Self::Field(_) => return None,
        };
        Some((table, Sql::new(values)))
    }
}

impl Lists {
    /// Values that hold `typed`: those that begin with it first, and among those the commonest.
    pub async fn common_values(
        &self,
        project: &Project,
        source: &ValueSource,
        typed: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        let Some((table, values)) = source.place() else { return Ok(Vec::new()) };
        let rows = if table == "scores" {
            Sql::new("FINAL WHERE project = ? AND deleted = 0").bind(project)
        } else {
            let traces = if table == "spans" { RECENT_TRACES_FOR_SPANS } else { RECENT_TRACES };
            let first = self
                .nth_trace_start(project, TimeRange::ALL, "DESC", traces)
                .await?
                .unwrap_or(Timestamp::MIN);
            Sql::new("WHERE").append(TimeRange { first, ..TimeRange::ALL }.of_project(project))
        };
        let sql = Sql::new("SELECT found FROM (SELECT CAST(arrayJoin(")
            .append(values)
            .then(format!("), 'String') AS found, count() AS uses FROM {table}"))
            .append(rows)
            .then(
                "GROUP BY found) WHERE found != '' AND (positionCaseInsensitiveUTF8(found, ?) AS place) > 0",
            )
            .bind(typed)
            .then(format!("ORDER BY place > 1, uses DESC, found LIMIT {limit}"));
        self.database.fetch_all(sql).await
    }
}
