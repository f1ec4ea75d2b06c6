use leptos::prelude::*;
use spanledger_model::Timestamp;
use spanledger_query::dashboards::{Column, Table, TableRow};
use spanledger_query::{Dimension, Unit};

use super::names;
use super::panels::{Painter, figure, more, nothing, only};
use crate::charts::Figure;
use crate::{format, widgets};

pub(super) fn table(painter: &Painter, table: &Table) -> AnyView {
    if table.rows.is_empty() {
        return nothing();
    }
    let numbers = table.columns.iter().map(|column| format!("#{}", names::measure(*column)));
    let headings: Vec<String> = std::iter::once(names::dimension(&table.group_by)).chain(numbers).collect();
    let largest = table.rows.iter().filter_map(first_value).fold(0.0, f64::max);
    let rows = table.rows.iter().map(|found| row(painter, table, found, largest)).collect();
    let headings: Vec<&str> = headings.iter().map(String::as_str).collect();
    (widgets::table(&headings, rows), table.has_more.then(|| more(table.rows.len()))).into_any()
}

fn first_value(row: &TableRow) -> Option<f64> {
    *row.values.first()?
}

fn row(painter: &Painter, table: &Table, row: &TableRow, largest: f64) -> AnyView {
    let first = table.columns.first().copied();
    let key = names::key(&table.group_by, row.key.as_deref());
    let label = row.label.as_deref().map_or(key.clone(), |label| format::excerpt(label, 200));
    let name = view! { <span data-tip=key>{label.clone()}</span> }.into_any();
    let part = only(&table.group_by, row.key.as_deref());
    // A row with no failures leads to the rows of its next figure.
    let figures =
        table.columns.iter().zip(&row.values).filter(|(column, _)| column.unit != Unit::UnixSeconds);
    let mut figures = figures.filter_map(|(column, value)| painter.figure(*column, Some(&part), *value));
    let name = match (&table.group_by, &row.key) {
        (Dimension::Session, Some(session_id)) => widgets::link("", &painter.page.session(session_id), label),
        _ => Figure::anchor(figures.next(), "", name),
    };
    let share = first_value(row).filter(|_| first.is_some_and(|column| column.unit != Unit::UnixSeconds));
    let bar = share.map(|value| widgets::meter("behind", value / largest));
    let cells: Vec<AnyView> = table
        .columns
        .iter()
        .zip(&row.values)
        .map(|(column, value)| cell(*column, *value, row.unpriced_calls))
        .collect();
    view! { <tr data-row=""><td class="clip key">{bar}{name}</td>{cells}</tr> }.into_any()
}

fn cell(column: Column, value: Option<f64>, unpriced_calls: u64) -> AnyView {
    match (column.unit, value) {
        (Unit::UnixSeconds, Some(seconds)) => number(widgets::time_ago(Timestamp((seconds * 1e9) as i64))),
        _ => number(figure(column, value, unpriced_calls).into_any()),
    }
}

pub(crate) fn number(content: AnyView) -> AnyView {
    view! { <td class="number">{content}</td> }.into_any()
}
