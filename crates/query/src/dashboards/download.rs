//! A dashboard's tables as CSV.

use super::{Content, Dashboard, Table};
use crate::findings::FindingGroups;
use crate::spreadsheet::{csv_file, dollars, guarded, headings, number};
use crate::{QueryError, Result};

impl Content {
    pub fn has_csv(&self) -> bool {
        matches!(self, Self::Table(_) | Self::Usage(_) | Self::Findings(_))
    }
}

impl Dashboard {
    /// `panel` is counted from one.
    pub fn panel_as_csv(&self, panel: usize) -> Result<Vec<u8>> {
        match self.panels.get(panel.wrapping_sub(1)).map(|panel| &panel.content) {
            Some(Content::Table(table)) => Ok(table_as_csv(table)),
            Some(Content::Usage(report)) => Ok(report.to_csv()),
            Some(Content::Findings(findings)) => Ok(findings_as_csv(findings)),
            _ => Err(QueryError::invalid(format!(
                "Set `panel` to the number of a table on this dashboard. Its tables are: {}.",
                self.table_numbers()
            ))),
        }
    }

    fn table_numbers(&self) -> String {
        let tables = (1..).zip(&self.panels).filter(|(_, panel)| panel.content.has_csv());
        let numbers: Vec<String> = tables.map(|(number, _)| format!("{number}")).collect();
        if numbers.is_empty() { "none".to_owned() } else { numbers.join(", ") }
    }
}

fn text(text: Option<&str>) -> String {
    guarded(text.unwrap_or_default()).into_owned()
}

fn table_as_csv(table: &Table) -> Vec<u8> {
    let measures = table.columns.iter().map(|column| column.measure.to_string());
    let names = [text(Some(&table.group_by.to_string()))].into_iter().chain(measures).collect();
    let rows = table.rows.iter().map(|row| {
        [text(row.key.as_deref())].into_iter().chain(row.values.iter().copied().map(number)).collect()
    });
    csv_file([names].into_iter().chain(rows))
}

fn findings_as_csv(findings: &FindingGroups) -> Vec<u8> {
    let names =
        headings(&["kind", "summary", "service", "agent", "sessions", "avoidable_usd", "wasted_usd", "fix"]);
    let rows = findings.items.iter().map(|group| {
        vec![
            group.kind.to_string(),
            text(Some(&group.summary)),
            text(group.service.as_deref()),
            text(group.agent.as_deref()),
            group.sessions.to_string(),
            dollars(group.avoidable_usd),
            number(group.wasted_usd.map(dollars)),
            text(Some(&group.fix)),
        ]
    });
    csv_file([names].into_iter().chain(rows))
}
