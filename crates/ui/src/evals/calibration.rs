use std::collections::BTreeSet;

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_evals::{AnswerPair, Calibration, Disagreement};
use spanledger_query::SelectionParams;
use spanledger_query::scores::ScoreKind;

use super::parts::{author, block, card, hint, interval, paged, reason, table, target_link, text, verdict};
use super::{Tab, render};
use crate::widgets::{self, Tone, span};
use crate::{Page, format};

const MAX_ANSWERS: usize = 50;

pub async fn page(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    QueryParams(wanted): QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    let rule = page.parameter("rule").map(str::to_owned);
    let found = state.evals.calibration(wanted.selection(&page.project)?, &name, rule).await?;
    let Calibration { agreement, disagreements, rule, rules, .. } = &found;
    let choice = |other: &String| {
        (other.clone(), page.here().without("offset").with("rule", other), Some(other) == rule.as_ref())
    };
    let review = page.link("/evals/review").with("name", &name).with_some("rule", rule.as_ref());
    let tools = vec![
        (rules.len() > 1).then(|| widgets::choices("switch", "Rule", rules.iter().map(choice))).into_any(),
        page.for_writers(widgets::link("button primary", &review, "Review")),
    ];
    let title = format!("Calibration of {name}");
    if agreement.samples == 0 {
        let advice = "Review some of what the grader has scored. Fifty verdicts give a first idea.";
        return Ok(render(
            &page,
            Tab::Review,
            &title,
            tools,
            vec![block("card", vec![widgets::empty("Nothing to compare yet", advice)]), scope(&found)],
        ));
    }
    let row = |Disagreement { grader, human }: &Disagreement| {
        let side = |score| {
            block(
                "side",
                vec![block("row", vec![verdict(score), span("muted", author(score))]), text(reason(score))],
            )
        };
        vec![target_link(&page, &grader.target), side(grader), side(human)]
    };
    let (shown, paging) = paged(&page, disagreements);
    let differing = match shown.is_empty() {
        true => widgets::empty("None", "The grader and the people agree on all of these."),
        false => table(&["Transcript", "Grader", "Person"], shown.iter().map(row)),
    };
    let content = vec![
        stats(&found),
        scope(&found),
        confusion_table(&found.table).into_any(),
        card("Where they differ", paging, differing),
    ];
    Ok(render(&page, Tab::Review, &title, tools, content))
}

fn stats(found: &Calibration) -> AnyView {
    let (exact, statistic, kappa) = match found.kind {
        ScoreKind::Scale => ("Exact agreement", "Weighted kappa", found.weighted_kappa),
        ScoreKind::PassFail | ScoreKind::Label => ("Agreement", "Cohen's kappa", found.kappa),
    };
    let meaning = if kappa.is_some() {
        "0 is chance, and 1 is full agreement"
    } else {
        "It needs at least two different answers"
    };
    let within = |estimate, is_rate| Some(text(format!("95% interval {}", interval(estimate, is_rate))));
    let mut stats = vec![
        widgets::stat(exact, format::percent(found.agreement.mean), within(&found.agreement, true)),
        widgets::stat(
            statistic,
            kappa.map_or("–".into(), |kappa| format!("{kappa:.2}")),
            Some(text(meaning)),
        ),
    ];
    if let Some(difference) = &found.difference {
        let signed = format!("{:+.2}", difference.mean.unwrap_or_default());
        stats.push(widgets::stat("The grader, against people", signed, within(difference, false)));
    }
    stats.push(widgets::stat("Scored by both", format::count(found.agreement.samples), None));
    block("stats", stats)
}

fn scope(found: &Calibration) -> AnyView {
    let version =
        found.grader_version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    let grader = found.rule.as_ref().map(|rule| format!("This is the grader of the rule {rule}{version}."));
    let left_out = (found.left_out > 0).then(|| {
        let targets = format::plural(found.left_out, "reviewed target", "reviewed targets");
        format!("It leaves out {targets} with a score from an earlier version, or with another type of answer. A backfill grades them again.")
    });
    let sentences = Vec::from_iter(grader.into_iter().chain(left_out));
    (!sentences.is_empty()).then(|| hint(&sentences.join(" "))).into_any()
}

/// `None` for a continuous scale, where hardly two answers are the same.
fn confusion_table(pairs: &[AnswerPair]) -> Option<AnyView> {
    let answers: BTreeSet<&String> = pairs.iter().flat_map(|pair| [&pair.grader, &pair.human]).collect();
    let mut answers = Some(Vec::from_iter(answers)).filter(|answers| answers.len() <= MAX_ANSWERS)?;
    let number = |answer: &String| answer.parse().unwrap_or(f64::INFINITY);
    answers.sort_by(|left, right| number(left).total_cmp(&number(right)));
    let cell = |grader: &String, human: &String| match pairs
        .iter()
        .find(|pair| (&pair.grader, &pair.human) == (grader, human))
    {
        Some(pair) => {
            widgets::badge(if grader == human { Tone::Good } else { Tone::Warn }, format::count(pair.count))
        }
        None => span("muted", "0"),
    };
    let row = |grader: &&String| {
        [text(*grader)].into_iter().chain(answers.iter().map(|human| cell(grader, human))).collect()
    };
    let columns = Vec::from_iter(answers.iter().map(|answer| format!("#{answer}")));
    let headings =
        Vec::from_iter(["Grader ↓ Person →"].into_iter().chain(columns.iter().map(String::as_str)));
    Some(card(
        "Confusion table",
        Vec::new(),
        block("confusion", vec![table(&headings, answers.iter().map(row))]),
    ))
}
