//! A comparison as CSV. An unknown figure is an empty cell.

use serde::Deserialize;
use utoipa::ToSchema;

use spanledger_query::spreadsheet::{csv_file, guarded};

use super::{CaseComparison, CaseResult, Comparison};
use crate::text::value_text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ComparisonTable {
    /// A row for each figure, with its intervals.
    #[default]
    Summary,
    Cases,
}

fn text(words: &str) -> String {
    guarded(words).into_owned()
}

fn number(value: Option<f64>) -> String {
    // Adding zero takes the sign off a negative zero.
    value.map(|value| ((value * 1e9).round() / 1e9 + 0.0).to_string()).unwrap_or_default()
}

impl Comparison {
    pub fn to_csv(&self, table: ComparisonTable) -> Vec<u8> {
        csv_file(match table {
            ComparisonTable::Summary => self.summary_rows(),
            ComparisonTable::Cases => self.case_rows(),
        })
    }

    fn summary_rows(&self) -> Vec<Vec<String>> {
        let mut header = ["figure", "unit", "cases", "baseline_name", "run_name"].map(str::to_owned).to_vec();
        for side in ["baseline", "run", "change"] {
            header.extend([side.to_owned(), format!("{side}_low"), format!("{side}_high")]);
        }
        let mut rows = vec![header];
        for figure in &self.figures {
            let mut row =
                vec![text(&figure.name), figure.unit.to_string(), figure.change.samples.to_string()];
            row.extend([&self.baseline, &self.run].map(|run| text(&run.name)));
            for estimate in [figure.baseline, figure.run, figure.change] {
                row.extend([estimate.mean, estimate.low, estimate.high].map(number));
            }
            rows.push(row);
        }
        rows
    }

    fn case_rows(&self) -> Vec<Vec<String>> {
        let scores = Vec::from_iter(self.score_changes.iter().map(|score| score.name.as_str()));
        let mut header = ["case_id", "change", "input", "expected"].map(str::to_owned).to_vec();
        for side in ["baseline", "run"] {
            header.extend(
                ["output", "fault", "pass_rate", "cost_usd", "latency_ms"]
                    .map(|name| format!("{side}_{name}")),
            );
            header.extend(scores.iter().map(|name| format!("{side}_score.{name}")));
        }
        let side = |result: Option<&CaseResult>| {
            let output = result.and_then(CaseResult::telling_trial).map(|trial| trial.output.clone());
            let texts =
                [output, result.and_then(CaseResult::fault)].map(|words| text(&words.unwrap_or_default()));
            let figures = [CaseResult::pass_rate, CaseResult::mean_cost_usd, CaseResult::mean_latency_ms];
            let figures = figures.into_iter().map(|figure| result.and_then(figure));
            let figures = figures.chain(scores.iter().map(|name| result?.mean_score(name)));
            Vec::from_iter(texts.into_iter().chain(figures.map(number)))
        };
        let row = |CaseComparison { case_id, change, run, baseline }: &CaseComparison| {
            let case = run.as_ref().or(baseline.as_ref()).map(|result| &result.case);
            let values = [case.map(|case| &case.input), case.and_then(|case| case.expected.as_ref())];
            let values = values.map(|value| text(&value.map(value_text).unwrap_or_default()));
            [
                vec![text(case_id), change.to_string()],
                values.into(),
                side(baseline.as_ref()),
                side(run.as_ref()),
            ]
            .concat()
        };
        [header].into_iter().chain(self.cases.iter().map(row)).collect()
    }
}
