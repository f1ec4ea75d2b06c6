//! The controls with which a reviewer gives each type of score.

use leptos::prelude::*;
use spanledger_evals::Answers;
use spanledger_model::{Scale, Score};

use super::parts::block;
use crate::forms::{self, button};

const MAX_LABELS: usize = 50;

/// A digit chooses the number that it is, or else the label in its place.
pub fn answer_controls(answers: &Answers) -> AnyView {
    let choice = |key: Option<String>, answer: String, label: String, class: &'static str| {
        let shown_key = key.clone().filter(|key| *key != label).map(|key| view! { <kbd>{key}</kbd> });
        view! { <button class=class name="answer" value=answer data-key=key data-key-help=label.clone()>{label.clone()}{shown_key}</button> }.into_any()
    };
    let digit = |number: i64| (0..=9).contains(&number).then(|| number.to_string());
    let typed = |label| {
        let input =
            view! { <input name="typed" autocomplete="off" data-key="v" data-key-help="Type the answer"/> };
        block(
            "row bottom grow",
            vec![forms::field(label, input.into_any()), button("button primary", "typed", "Save")],
        )
    };
    match answers {
        Answers::PassFail | Answers::Any => {
            let choices = [
                ("p", Score::PASS, "Pass", "button good toned"),
                ("f", Score::FAIL, "Fail", "button bad toned"),
            ];
            block(
                "row halves",
                choices
                    .map(|(key, answer, label, class)| {
                        choice(Some(key.into()), answer.into(), label.into(), class)
                    })
                    .into(),
            )
        }
        Answers::Scale(scale) => match scale.and_then(Scale::steps) {
            Some(steps) => {
                let step = |step: i64| choice(digit(step), step.to_string(), step.to_string(), "button");
                block("row wrap halves", steps.into_iter().map(step).collect())
            }
            None => typed(scale.map_or("A number".into(), |scale| format!("A number from {scale}"))),
        },
        Answers::Labels(labels) | Answers::SeenLabels(labels) => {
            let label =
                |(place, label): (i64, &String)| choice(digit(place), label.clone(), label.clone(), "button");
            let other = matches!(answers, Answers::SeenLabels(_)).then(|| typed("Another label".into()));
            // Enter in the field presses the form's first button.
            (other, block("row wrap halves", (1..).zip(labels.iter().take(MAX_LABELS)).map(label).collect()))
                .into_any()
        }
    }
}
