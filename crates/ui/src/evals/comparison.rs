//! Two runs side by side. Every figure is over the cases that have it in both.

use std::collections::BTreeSet;

use leptos::prelude::*;
use spanledger_evals::{CaseChangeKind, Comparison, Estimate, FigureUnit, PairedFigure, RunReport};
use spanledger_model::Money;

use super::parts::{between, block, card, hint, number, paged, table, text};
use super::run_scores::{OF_RUN, caveats, shown};
use super::runs::cases_and_rates;
use super::trials::{case_list, compared_case};
use crate::widgets::{self, span};
use crate::{Page, format};

fn amount(unit: FigureUnit, value: f64) -> String {
    match unit {
        FigureUnit::Share => format::percent(Some(value)),
        FigureUnit::Number => number(Some(value)),
        FigureUnit::Usd => format::money(Money::from_usd(value)),
        FigureUnit::Milliseconds => format::milliseconds(value),
    }
}

fn signed(unit: FigureUnit, change: f64) -> String {
    let size = if unit == FigureUnit::Share {
        format!("{:.1}", change.abs() * 100.0)
    } else {
        amount(unit, change.abs())
    };
    format!("{}{size}", if change < 0.0 { "−" } else { "+" })
}

fn change(figure: &PairedFigure) -> String {
    let unit = if figure.unit == FigureUnit::Share { " points" } else { "" };
    figure.change.mean.map_or("Unknown".into(), |change| format!("{}{unit}", signed(figure.unit, change)))
}

/// What the interval allows one to say.
fn reading(Estimate { low, high, samples, .. }: Estimate) -> &'static str {
    match low.zip(high) {
        None if samples == 0 => "Not known for both runs",
        None => "Too few cases",
        Some((low, _)) if low > 0.0 => "Higher",
        Some((_, high)) if high < 0.0 => "Lower",
        Some((0.0, 0.0)) => "The same in each case",
        Some(_) => "Can't tell",
    }
}

pub fn side_by_side(page: &Page, reports: [&RunReport; 2]) -> Vec<AnyView> {
    let [baseline, run] = reports;
    let comparison = Comparison::new(run, baseline);
    let (shown, paging) = paged(page, &comparison.cases);
    let headings = ["Case", &format!("Baseline: {}", baseline.run.name), &run.run.name];
    let cases = case_list(&headings, shown.iter().map(|case| compared_case(page, case)).collect());
    let mut content = vec![stats(&comparison), caveats(run), caveats(baseline)];
    content.extend(comparison.caveats.iter().map(|caveat| hint(caveat)));
    content.push(figures(page, &comparison, reports));
    content.push(cases_and_rates(card("Cases", paging, cases), &[&baseline.summary, &run.summary]));
    content
}

fn stats(comparison: &Comparison) -> AnyView {
    let [pass_rate, scores @ .., cost, latency] = &comparison.figures[..] else { return ().into_any() };
    let stat = |title: &str, figure: &PairedFigure, note: Option<String>| {
        let both = figure.baseline.mean.zip(figure.run.mean);
        let both = both
            .map(|(before, now)| format!("{} → {}", amount(figure.unit, before), amount(figure.unit, now)));
        widgets::stat(title, both.unwrap_or("Unknown".into()), note.map(text))
    };
    let growth = |figure: &PairedFigure| {
        let may_be_noise =
            figure.change.low.zip(figure.change.high).is_none_or(|(low, high)| low < 0.0 && high > 0.0);
        let doubt = if may_be_noise { ", which may be chance" } else { "" };
        Some(format!("{}%{doubt}", signed(FigureUnit::Share, figure.growth()?)))
    };
    let paired = pass_rate.change.mean.map(|_| {
        let interval = between(&pass_rate.change, |end| signed(FigureUnit::Share, end));
        format!("{} (95% interval {interval}, n = {})", change(pass_rate), pass_rate.change.samples)
    });
    let counts = [CaseChangeKind::Improved, CaseChangeKind::Unchanged]
        .map(|kind| format!("{} {kind}", comparison.count(kind)));
    let regressed = comparison.count(CaseChangeKind::Regressed).to_string();
    let regressed = paired
        .is_some()
        .then(|| widgets::stat("Cases that regressed", regressed, Some(text(counts.join(", ")))));
    let cards = vec![
        match scores.iter().find(|score| paired.is_none() && score.change.mean.is_some()) {
            Some(score) => stat(&score.name, score, Some(change(score))),
            None => stat("Pass rate", pass_rate, paired),
        },
        regressed.into_any(),
        stat("Cost of a trial", cost, growth(cost)),
        stat("Mean latency", latency, growth(latency)),
    ];
    block("stats", cards)
}

fn figures(page: &Page, comparison: &Comparison, reports: [&RunReport; 2]) -> AnyView {
    let [pass_rate, scores @ .., cost, latency] = &comparison.figures[..] else { return ().into_any() };
    let scores = scores.iter().take(comparison.run.telling(&comparison.score_changes).len());
    let pass_rate = pass_rate.change.mean.map(|_| ("Pass rate", pass_rate));
    let named = pass_rate.into_iter().chain(scores.map(|score| (score.name.as_str(), score)));
    let row = |(name, figure): (&str, &PairedFigure)| {
        let has_interval = figure.change.low.is_some();
        let with_interval = |mean: String, interval: String| {
            block("side", vec![text(mean), has_interval.then(|| span("muted", interval)).into_any()])
        };
        let side = |estimate: &Estimate| {
            let write = |value| amount(figure.unit, value);
            with_interval(estimate.mean.map_or("Unknown".into(), write), between(estimate, write))
        };
        vec![
            text(name),
            text(format::plural(figure.change.samples, "shared case", "shared cases")),
            side(&figure.baseline),
            side(&figure.run),
            with_interval(change(figure), between(&figure.change, |end| signed(figure.unit, end))),
            text(reading(figure.change)),
        ]
    };
    let mut rows = Vec::from_iter(named.chain([("Cost of a trial", cost), ("Latency", latency)]).map(row));
    for name in BTreeSet::from_iter(reports.iter().flat_map(|report| &report.scores).map(|score| &score.name))
    {
        let [before, now] = reports.map(|report| report.scores.iter().rfind(|score| score.name == *name));
        let change = before.and_then(|score| score.value).zip(now.and_then(|score| score.value));
        let change = change.map_or("–".into(), |(before, now)| signed(FigureUnit::Number, now - before));
        let [before, now] = [before, now].map(|score| text(score.map_or("–".to_owned(), shown)));
        rows.push(vec![text(name), text(OF_RUN), before, now, text(change), text("")]);
    }
    let export = page.link("/api/v1/evals/runs").segment(&comparison.run.id).segment("compare");
    let export = export.segment(&comparison.baseline.id).segment("export");
    let tools = vec![
        span("muted", "Each with its 95% interval"),
        widgets::link("button small", &export, "Export CSV"),
        widgets::link("button small", &export.clone().with("table", "cases"), "Export the cases"),
    ];
    let (before, now) =
        (format!("#Baseline: {}", comparison.baseline.name), format!("#{}", comparison.run.name));
    card(
        "Quality, cost and latency",
        tools,
        table(&["Figure", "Of", &before, &now, "#Change", "Reading"], rows),
    )
}
