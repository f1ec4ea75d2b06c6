use axum::extract::State;
use axum::response::Response;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_evals::{AnswerPair, Calibration, Disagreement};
use spanledger_query::SelectionParams;

use super::parts::{author, block, card, interval, paged, reason, table, target_link, text, verdict};
use super::{Tab, render};
use crate::widgets::{self, span};
use crate::{Page, format};

pub async fn page(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    QueryParams(wanted): QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    let Calibration { agreement, kappa, table: pairs, disagreements, .. } =
        state.evals.calibration(wanted.selection(&page.project)?, &name).await?;
    let tools = vec![page.for_writers(widgets::link(
        "button primary",
        &page.link("/evals/review").with("name", &name),
        "Review",
    ))];
    let title = format!("Calibration of {name}");
    if agreement.samples == 0 {
        let advice = "Review some of what the grader has scored. Fifty verdicts give a first idea.";
        return Ok(render(
            &page,
            Tab::Review,
            &title,
            tools,
            vec![block("card", vec![widgets::empty("Nothing to compare yet", advice)])],
        ));
    }
    let meaning = if kappa.is_some() {
        "0 is chance, and 1 is full agreement"
    } else {
        "It needs at least two different verdicts"
    };
    let stats = vec![
        widgets::stat(
            "Agreement",
            format::percent(agreement.mean),
            Some(text(format!("95% interval {}", interval(&agreement, true)))),
        ),
        widgets::stat(
            "Cohen's kappa",
            kappa.map_or("–".into(), |kappa| format!("{kappa:.2}")),
            Some(text(meaning)),
        ),
        widgets::stat("Scored by both", format::count(agreement.samples), None),
    ];
    let pair = |pair: AnswerPair| vec![text(pair.grader), text(pair.human), text(format::count(pair.count))];
    let row = |Disagreement { grader, human }: &Disagreement| {
        let side = |score| {
            block(
                "side",
                vec![block("row", vec![verdict(score), span("muted", author(score))]), text(reason(score))],
            )
        };
        vec![target_link(&page, &grader.target), side(grader), side(human)]
    };
    let (shown, paging) = paged(&page, &disagreements);
    let differing = match shown.is_empty() {
        true => widgets::empty("None", "The grader and the people agree on all of these."),
        false => table(&["Transcript", "Grader", "Person"], shown.iter().map(row)),
    };
    let cards = vec![
        card("Where they differ", paging, differing),
        card("Answers", Vec::new(), table(&["Grader", "Person", "#Count"], pairs.into_iter().map(pair))),
    ];
    Ok(render(&page, Tab::Review, &title, tools, vec![block("stats", stats), block("review", cards)]))
}
