//! A dashboard with its figures. Every `q` is the filter that finds the sessions behind a figure.

use serde::{Serialize, Serializer};
use spanledger_model::Timestamp;
use spanledger_store::{Bucket, Dimension, Measure, Source, Unit};
use utoipa::ToSchema;

use crate::findings::FindingGroups;
use crate::notices::Notices;
use crate::usage::UsageReport;

fn as_text<S: Serializer>(value: &impl std::fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn as_optional_text<S: Serializer>(value: &Option<Dimension>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(serializer)
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DashboardSummary {
    pub name: String,
    pub title: String,
    pub description: Option<String>,
    pub is_built_in: bool,
    /// The mistake in its file, with the line.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Dashboard {
    pub name: String,
    pub title: String,
    pub description: Option<String>,
    pub from: Timestamp,
    pub to: Timestamp,
    /// The previous period is as long as this one, and ends at `from`. Null when nothing was recorded before `from`.
    pub previous_from: Option<Timestamp>,
    /// When the project's telemetry begins and ends. Null for an empty project.
    pub first_recorded: Option<Timestamp>,
    pub last_recorded: Option<Timestamp>,
    /// From `minute` to `month`, in UTC.
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub bucket: Bucket,
    /// Every `over_time` has one value for each of these. The first bucket may begin before `from`.
    pub bucket_starts: Vec<Timestamp>,
    pub marks: Vec<Mark>,
    /// The project has traces of eval runs, and no figure counts them. `traffic:*` in the filter would.
    pub leaves_out_evals: bool,
    /// The calls of this period that every cost leaves out.
    pub unpriced_calls: u64,
    pub panels: Vec<Panel>,
}

/// The first call of a release or a prompt version.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Mark {
    pub kind: MarkKind,
    pub name: String,
    pub time: Timestamp,
    pub q: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    Release,
    PromptVersion,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Panel {
    pub title: Option<String>,
    pub description: Option<String>,
    /// In twelfths of the page.
    pub width: usize,
    /// The page shows it above the others.
    pub is_pinned: bool,
    /// It is a saved view, and not from the dashboard's file.
    pub is_saved: bool,
    /// The dashboard's filter together with the panel's own.
    pub filter: String,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = PanelContent)]
pub enum Content {
    Stats(Stats),
    Bars(Chart),
    Lines(Chart),
    Table(Table),
    Usage(UsageReport),
    CostChanges(CostChanges),
    Findings(FindingGroups),
    Notices(Notices),
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct Column {
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub measure: Measure,
    /// `usd`, `count`, `tokens`, `ratio`, `milliseconds` or `unix_seconds`.
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub unit: Unit,
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub source: Source,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Stats {
    pub stats: Vec<Stat>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Stat {
    #[serde(flatten)]
    pub column: Column,
    pub value: Option<f64>,
    pub previous: Option<f64>,
    /// The calls that its `cost` leaves out.
    pub unpriced_calls: u64,
    pub over_time: Vec<Option<f64>>,
    pub q: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Chart {
    #[serde(serialize_with = "as_optional_text")]
    #[schema(value_type = Option<String>)]
    pub group_by: Option<Dimension>,
    /// One for each key, or without `group_by` for each measure.
    pub series: Vec<Series>,
    pub has_more: bool,
    pub q: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Series {
    #[serde(flatten)]
    pub column: Column,
    pub key: Option<String>,
    /// It holds all the keys beyond the panel's limit.
    pub is_remainder: bool,
    /// The calls that its `cost` leaves out.
    pub unpriced_calls: u64,
    pub value: Option<f64>,
    pub over_time: Vec<Option<f64>>,
    pub q: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Table {
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub group_by: Dimension,
    pub columns: Vec<Column>,
    /// The largest by the first column comes first.
    pub rows: Vec<TableRow>,
    pub has_more: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct TableRow {
    pub key: Option<String>,
    /// For a session, its first question.
    pub label: Option<String>,
    pub values: Vec<Option<f64>>,
    /// The calls that its `cost` leaves out.
    pub unpriced_calls: u64,
    pub q: String,
}

/// Why the cost differs from that of the period before.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct CostChanges {
    /// Null when nothing was recorded before this period.
    pub whole: Option<CostChange>,
    /// What cache misses cost now, less what they cost before.
    pub cache_lost_change_usd: f64,
    /// The largest change first. Those of different `group_by` overlap.
    pub drivers: Vec<CostDriver>,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct CostChange {
    pub cost_usd: f64,
    pub previous_cost_usd: f64,
    /// The part of the change that comes from the number of priced calls. Null for a segment.
    pub from_calls_usd: Option<f64>,
    /// The rest, which comes from what each call costs.
    pub from_cost_per_call_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CostDriver {
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub group_by: Dimension,
    pub key: String,
    #[serde(flatten)]
    pub change: CostChange,
    pub q: String,
}
