//! The filter that finds the sessions behind a figure.

use spanledger_model::Filter;
use spanledger_store::{Dimension, Measure, Source};

/// For one measure of all the rows.
pub(super) fn of_measure(filter: &Filter, source: Source, measure: Measure) -> String {
    filter.and(having(source, measure))
}

/// For the rows that have one key.
pub(super) fn of_key(
    filter: &Filter,
    source: Source,
    measure: Measure,
    dimension: &Dimension,
    key: Option<&str>,
) -> String {
    let terms = [having(source, measure), &with_key(source, dimension, key)].join(" ");
    filter.and(terms.trim())
}

fn having(source: Source, measure: Measure) -> &'static str {
    match (source, measure) {
        (_, Measure::Failures | Measure::FailureRate) => "has:tool_error",
        (Source::ToolCalls, _) => "has:tool",
        (Source::Retries, _) | (_, Measure::Retries) => "has:retry",
        (Source::GuardrailHits, _) | (_, Measure::GuardrailHits) => "has:guardrail",
        (Source::Errors, _) | (_, Measure::Errors | Measure::ErrorRate) => "has:error",
        (Source::Findings, _) => "has:finding",
        (_, Measure::AvoidableCost | Measure::AvoidableShare) => "avoidable>0",
        (_, Measure::CacheLostCost | Measure::CacheLostTokens) => "finding:cache_miss",
        (_, Measure::UnpricedCalls) => "has:unpriced",
        _ => "",
    }
}

pub fn with_key(source: Source, dimension: &Dimension, key: Option<&str>) -> String {
    let value = key.unwrap_or_default();
    let term = |field: &str| Filter::term(field, value);
    let any_of = |fields: &[&str]| {
        format!("({})", fields.iter().map(|field| term(field)).collect::<Vec<_>>().join(" OR "))
    };
    match (dimension, key) {
        (Dimension::Verdict, _) | (Dimension::Segment, Some("output")) => String::new(),
        (
            Dimension::Segment
            | Dimension::CacheOutcome
            | Dimension::Traffic
            | Dimension::Message
            | Dimension::Name
            | Dimension::Kind,
            None,
        ) => String::new(),
        (Dimension::Tool, Some(_)) if source == Source::Calls => any_of(&["tool", "tool_definition"]),
        (Dimension::Tool, Some(_)) if source == Source::Findings => any_of(&["tool", "subject"]),
        (Dimension::Name, _) => any_of(&["name", "tool", "model"]),
        (Dimension::McpServer, _) => term("mcp"),
        (Dimension::PromptAndVersion, _) => match value.split_once(Dimension::BETWEEN_PROMPT_AND_VERSION) {
            Some((name, version)) => crate::prompts::terms(Some(name), version),
            None => term("prompt_version"),
        },
        (Dimension::Finding, _) => match value.split_once(':') {
            Some((kind, subject)) => {
                format!("{} {}", Filter::term("finding", kind), Filter::term("subject", subject))
            }
            None => String::new(),
        },
        (Dimension::PromptName, _) => term("prompt"),
        (Dimension::CacheOutcome, _) => term("cache"),
        (Dimension::Kind, _) if source == Source::Findings => term("finding"),
        (Dimension::Kind, _) => term("has"),
        (Dimension::Message, _) if source == Source::GuardrailHits => String::new(),
        (Dimension::Message, _) => {
            // A wildcard stands only beside a quotation, never within one.
            let quoted = |piece: &str| if piece.is_empty() { String::new() } else { Filter::quote(piece) };
            format!("error:{}", value.split('*').map(quoted).collect::<Vec<_>>().join("*"))
        }
        (Dimension::Attribute(name), _) => term(&format!("attr.{}", Filter::quote(name))),
        (same_name, _) => term(same_name.into()),
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_key_gives_a_valid_filter() {
        let filter: Filter = "model:a OR model:b".parse().unwrap();
        for source in Source::VARIANTS {
            for dimension in source.dimensions().into_iter().chain([Dimension::Attribute("a \"b\"".into())]) {
                let key = match dimension {
                    Dimension::Segment => "history",
                    Dimension::CacheOutcome => "hit",
                    Dimension::Traffic => "eval",
                    Dimension::Finding => "refusal:a \"b\"",
                    Dimension::Kind if *source == Source::Findings => "refusal",
                    Dimension::Kind => "fallback",
                    _ => "*can't \"read\" C:\\** (東京)*",
                };
                for (key, measure) in [Some(key), None]
                    .into_iter()
                    .flat_map(|key| Measure::VARIANTS.iter().map(move |measure| (key, *measure)))
                {
                    let text = of_key(&filter, *source, measure, &dimension, key);
                    assert!(text.parse::<Filter>().is_ok(), "{text}: {:?}", text.parse::<Filter>());
                }
            }
        }
    }
}
