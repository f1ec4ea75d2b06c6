//! The tools that each agent carries, against those that it uses.

use std::time::Duration;

use serde::Deserialize;
use spanledger_model::{Money, Project, Timestamp};

use super::relation::Demands;
use super::{Source, present};
use crate::sql::Sql;
use crate::{Measures, Result, Selection, TimeRange};

const MAX_TOOLS: usize = 10_000;
const MCP_LOOKAROUND: Duration = Duration::from_hours(7 * 24);
const SAMPLED_CALLS: usize = 5000;

/// A tool that an agent had in its prompts.
#[derive(Clone, Debug)]
pub struct CarriedTool {
    pub service: Option<String>,
    pub agent: Option<String>,
    pub tool: String,
    pub sessions: u64,
    pub users: u64,
    /// Of its definition. `None` when no call that carried it has a price.
    pub cost: Option<Money>,
    pub seen: TimeRange,
}

#[derive(clickhouse::Row, Deserialize)]
struct ToolRow {
    owner: String,
    carrier: String,
    tool: String,
    sessions: u64,
    users: u64,
    definition_cost: i64,
    priced_calls: u64,
    first: i64,
    last: i64,
}

impl Measures {
    /// The tools that ran in or around the selected time, always on the same MCP server, each with that server.
    pub(super) async fn mcp_tools(&self, selection: &Selection) -> Result<Vec<(String, String)>> {
        let starts = selection.starts().widened(MCP_LOOKAROUND, MCP_LOOKAROUND);
        let (project, from, to) = (selection.project.clone(), Some(starts.first), Some(starts.last));
        let around = Selection { project, from, to, ..Selection::default() };
        let relation =
            self.relation(&around, Demands { source: Source::ToolCalls, ..Demands::default() }).await?;
        let select = Sql::new("SELECT name, CAST(min(mcp_server), 'String') AS server");
        let groups =
            format!("GROUP BY name HAVING server != '' AND server = max(mcp_server) LIMIT {MAX_TOOLS}");
        self.database.fetch_all(relation.query(select, Sql::new(groups))).await
    }

    /// Some of the tools that were used at these times, each with its service and agent.
    pub async fn some_tools_used(
        &self,
        project: &Project,
        starts: TimeRange,
    ) -> Result<Vec<(String, String, String)>> {
        let sql = Sql::new(
            "SELECT DISTINCT CAST(service, 'String'), CAST(agent, 'String'), CAST(arrayJoin(tools), 'String') FROM (
             SELECT service, agent, arrayConcat(called_tools, requested_tools) AS tools FROM calls FINAL WHERE",
        )
        .append(starts.of_project(project))
        .then(format!("LIMIT {SAMPLED_CALLS})"));
        self.database.fetch_all(sql).await
    }

    /// The tools with no sign of use by the agent that carried them: no span, no request in a reply, no result in a
    /// prompt. The most expensive first, and at most ten thousand.
    pub async fn tools_never_used(&self, selection: &Selection) -> Result<Vec<CarriedTool>> {
        let of_kind = |column: &str, kind: &str| {
            format!("arrayFilter((item, kind) -> kind = '{kind}', {column}, segment_kinds)")
        };
        let (carried, results) =
            (of_kind("segment_labels", "tool_definitions"), of_kind("segment_labels", "tool_results"));
        let costs = of_kind("segment_costs", "tool_definitions");
        let relation = self.relation(selection, Demands::default()).await?;
        let (sessions, users) =
            (relation.sessions("State", "notEmpty(carried)"), relation.users("State", "notEmpty(carried)"));
        let (first, last) = (relation.first_start(), relation.last_start());
        // An agent has few lists of tools, so its calls are added up by list before any list is taken apart.
        let select = Sql::new(format!(
            "SELECT CAST(service, 'String') AS owner, CAST(agent, 'String') AS carrier, tool,
                    uniqMerge(list_sessions) AS sessions, uniqMerge(list_users) AS users, sum(tool_cost) AS definition_cost,
                    toUInt64(sum(priced)) AS priced_calls, min(list_first) AS first, max(list_last) AS last
             FROM (SELECT *, groupUniqArrayArray(used) OVER (PARTITION BY service, agent) AS used_by_agent FROM (
                SELECT service, agent, {carried} AS carried, sumForEach({costs}) AS costs,
                       groupUniqArrayArray(arrayConcat(called_tools, requested_tools, {results})) AS used,
                       {sessions} AS list_sessions, {users} AS list_users,
                       sum(model_calls - unpriced_calls) AS priced, {first} AS list_first, {last} AS list_last"
        ));
        let groups = Sql::new(format!(
            "GROUP BY service, agent, carried)) ARRAY JOIN carried AS tool, costs AS tool_cost
             WHERE tool != '' AND NOT has(used_by_agent, tool)
             GROUP BY service, agent, tool ORDER BY definition_cost DESC, tool LIMIT {MAX_TOOLS}"
        ));
        let rows: Vec<ToolRow> = self.database.fetch_all(relation.query(select, groups)).await?;
        let read = |row: ToolRow| CarriedTool {
            service: present(row.owner),
            agent: present(row.carrier),
            tool: row.tool,
            sessions: row.sessions,
            users: row.users,
            cost: (row.priced_calls > 0).then_some(Money(row.definition_cost)),
            seen: TimeRange { first: Timestamp(row.first), last: Timestamp(row.last) },
        };
        Ok(rows.into_iter().map(read).collect())
    }
}
