//! Joins the conditions of terms, and looks in other tables for what a row does not have.

use spanledger_model::filter::{Expression, Field, Mark, Measure, Term};
use spanledger_model::{Filter, Project, Timestamp};

use super::Table::{self, Calls, Events, Findings, Spans, Traces};
use super::columns::{compare, measure_column, own_condition, rows_with, score_condition};
use super::patterns::{all, any};
use crate::TimeRange;
use crate::sql::Sql;

/// The rows that a condition is for.
#[derive(Clone, Copy)]
pub(crate) struct FilterScope<'a> {
    pub project: &'a Project,
    pub table: Table,
    pub starts: TimeRange,
    /// About when the newest row starts. It only helps to choose the quicker of two ways to one answer.
    pub newest: Timestamp,
}

fn combine(expression: &Expression, of_term: &impl Fn(&Term) -> Sql) -> Sql {
    match expression {
        Expression::All(parts) => all(parts.iter().map(|part| combine(part, of_term))),
        Expression::Any(parts) => any(parts.iter().map(|part| combine(part, of_term))),
        Expression::Not(inner) => Sql::new("not(").append(combine(inner, of_term)).then(")"),
        Expression::Term(term) => all([of_term(term)]),
    }
}

impl FilterScope<'_> {
    /// The project, the time and the filter.
    pub fn condition(self, filter: &Filter) -> Sql {
        let matching = filter.expression().map(|expression| combine(expression, &|term| self.of_row(term)));
        let is_span = (self.table == Spans).then(|| Sql::new("origin != 'log_detail'"));
        Sql::join([self.starts.of_project(self.project)].into_iter().chain(is_span).chain(matching), "AND")
    }

    /// For `HAVING`, over traces grouped by session. An amount is the session's, and any other term needs one trace.
    pub fn session_condition(self, filter: &Filter) -> Sql {
        let of_session = |term: &Term| {
            if let Term::Compare(measure, comparison, amount) = *term
                && let Some(total) = session_total(measure)
            {
                return compare(&total, measure, comparison, amount, |column| format!("sum({column})"));
            }
            Sql::new("countIf(").append(self.of_row(term)).then(") > 0")
        };
        filter.expression().map_or_else(|| Sql::new("1"), |expression| combine(expression, &of_session))
    }

    /// A condition that one trace of every matching session meets, from the term that is likely to be the rarest.
    pub fn needed_by_sessions(self, filter: &Filter) -> Option<Sql> {
        let rarity = |part: &'_ Expression| match part {
            Expression::Term(Term::Match(
                Field::Session | Field::Trace | Field::Response | Field::User,
                _,
            )) => Some(2),
            Expression::Term(Term::Search(_)) => Some(1),
            Expression::Term(Term::Compare(..)) => None,
            Expression::Term(_) => Some(0),
            _ => None,
        };
        let rarest =
            filter.needed().iter().filter(|part| rarity(part).is_some()).max_by_key(|part| rarity(part))?;
        Some(
            self.starts
                .of_project(self.project)
                .then("AND")
                .append(combine(rarest, &|term| self.of_row(term))),
        )
    }

    fn of_row(self, term: &Term) -> Sql {
        let is_about_trace =
            matches!(term, Term::Has(mark) if *mark != Mark::Unpriced) && self.table != Traces;
        let own = own_condition(self.project, self.table, term).filter(|_| !is_about_trace);
        match (own, rows_with(self.table, term)) {
            (Some(own), None) => own,
            (Some(own), Some(has_field)) => Sql::new(format!("if({has_field},"))
                .append(own)
                .then(",")
                .append(self.of_trace(term))
                .then(")"),
            (None, _) => self.of_span(term).unwrap_or_else(|| self.of_trace(term)),
        }
    }

    /// A call's figures belong to its first span, and an event's to its main span.
    fn of_span(self, term: &Term) -> Option<Sql> {
        use Field::{
            Cache, Error, Guardrail, Mcp, Notice, Prompt, PromptVersion, Provider, Response, Segment,
        };
        let (table, span_id) = match term {
            _ if self.table != Spans => return None,
            Term::Search(pattern) => return Some(self.span_holds(pattern)),
            Term::Compare(..)
            | Term::Has(Mark::Unpriced)
            | Term::Match(Provider | Response | Prompt | PromptVersion | Cache | Segment | Notice, _) => {
                (Calls, "row_id")
            }
            Term::Match(Mcp | Guardrail | Error, _) => (Events, "span_id"),
            _ => return None,
        };
        let rows = self.rows_of_traces(table, self.matching_rows(table, term)?);
        Some(Sql::new(format!("(trace_id, span_id) IN (SELECT trace_id, {span_id}")).append(rows).then(")"))
    }

    fn of_trace(self, term: &Term) -> Sql {
        let scores = |condition: Sql| {
            Sql::new("FROM scores FINAL WHERE project = ? AND deleted = 0 AND")
                .bind(self.project)
                .append(condition)
        };
        let rows = match term {
            Term::Search(pattern) => return self.trace_holds(pattern),
            Term::Score(name, test) => scores(score_condition(name, test)),
            Term::Has(Mark::Score) => scores(Sql::new("1")),
            _ => {
                let rows = |table| Some(self.rows_of_traces(table, self.matching_rows(table, term)?));
                let Some(rows) = [Traces, Spans, Calls, Events, Findings].into_iter().find_map(rows) else {
                    return Sql::new("0");
                };
                rows
            }
        };
        Sql::new("trace_id IN (SELECT trace_id").append(rows).then(")")
    }

    pub(super) fn matching_rows(self, table: Table, term: &Term) -> Option<Sql> {
        let own = own_condition(self.project, table, term)?;
        Some(all(rows_with(table, term).map(Sql::new).into_iter().chain([own])))
    }

    /// `FROM … WHERE …`: the rows of another table that meet a condition and may be of this scope's traces.
    pub(super) fn rows_of_traces(self, table: Table, condition: Sql) -> Sql {
        // The copies of a span are as good as alike, and merging them costs more than the search.
        let merged = if table == Spans { "" } else { "FINAL" };
        Sql::new(format!("FROM {} {merged} WHERE project = ? AND start BETWEEN", table.name()))
            .bind(self.project)
            .append(self.first_of_traces())
            .then("AND")
            .append(self.last_of_traces())
            .then("AND")
            .append(condition)
    }

    /// The start of the earliest trace that a row of this scope can be in.
    pub(super) fn first_of_traces(self) -> Sql {
        let first = self.starts.first;
        if self.table == Traces || first == Timestamp::MIN {
            return Sql::new("?").bind(first);
        }
        Sql::new(
            "ifNull((SELECT minOrNull(start) FROM traces WHERE project = ? AND start < ? AND end >= ?), ?)",
        )
        .bind(self.project)
        .bind(first)
        .bind(first)
        .bind(first)
    }

    /// The end of the latest trace that a row of this scope can be in.
    pub(super) fn last_of_traces(self) -> Sql {
        let TimeRange { first, last } = self.starts;
        if last == Timestamp::MAX {
            return Sql::new("?").bind(last);
        }
        let first = if self.table == Traces { first } else { Timestamp::MIN };
        Sql::new("ifNull((SELECT maxOrNull(end) FROM traces WHERE")
            .append(TimeRange { first, last }.of_project(self.project))
            .append(Sql::new("AND end > ?), ?)").bind(last).bind(last))
    }
}

fn session_total(measure: Measure) -> Option<String> {
    match measure {
        Measure::Duration => Some("max(end) - min(start)".to_owned()),
        _ => measure_column(Traces, measure).map(|column| format!("sum({column})")),
    }
}
