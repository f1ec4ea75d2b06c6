use serde::Serialize;
use spanledger_model::filter::{FieldInfo, Wanted, WordAtCaret, field_table, word_at_caret};
use spanledger_model::{Filter, FilterError, Project};
use spanledger_store::ValueSource;
use utoipa::ToSchema;

use crate::{Reader, Result};

const MAX_VALUES: usize = 12;

#[derive(Serialize, ToSchema)]
pub struct Completion {
    /// A suggestion replaces the characters from this one, counted from zero, up to the caret.
    start: usize,
    items: Vec<Suggestion>,
    /// What is wrong with `q` as it stands.
    mistake: Option<FilterError>,
}

#[derive(Serialize, ToSchema)]
struct Suggestion {
    /// It ends in a space when it completes a term.
    text: String,
    help: Option<&'static str>,
}

async fn suggestions(reader: &Reader, project: &Project, word: &WordAtCaret) -> Result<Vec<Suggestion>> {
    let typed = word.typed.to_lowercase();
    let (source, ending) = match &word.wanted {
        Wanted::FieldName => {
            let fitting = field_table().into_iter().filter(|field| field.name.starts_with(&typed));
            let suggest = |field: FieldInfo| Suggestion {
                text: [field.name, field.operator].concat(),
                help: Some(field.help),
            };
            return Ok(fitting.map(suggest).collect());
        }
        Wanted::Key(family) if family == "attr" => (Some(ValueSource::AttributeKeys), ':'),
        Wanted::Key(_) => (Some(ValueSource::ScoreNames), ':'),
        Wanted::Value(name) => (source_of(name), ' '),
    };
    let mut values = match source {
        Some(source) => reader.store.lists.common_values(project, &source, &word.typed, MAX_VALUES).await?,
        None => Vec::new(),
    };
    if let Wanted::Value(name) = &word.wanted {
        let choices =
            field_table().into_iter().filter(|field| field.name == name).flat_map(|field| field.choices);
        values.extend(choices.filter(|choice| choice.contains(&typed)).map(str::to_owned));
    }
    Ok(values
        .iter()
        .map(|value| Suggestion { text: format!("{}{ending}", Filter::quote(value)), help: None })
        .collect())
}

fn source_of(name: &str) -> Option<ValueSource> {
    match name.split_once('.') {
        Some(("attr", key)) => Some(ValueSource::Attribute(key.trim_matches('"').to_owned())),
        Some(("score", score)) => Some(ValueSource::ScoreLabels(score.trim_matches('"').to_owned())),
        _ => name.parse().ok().map(ValueSource::Field),
    }
}

/// Checks a filter, and suggests how to go on from the caret.
pub async fn complete(
    reader: &Reader,
    project: &Project,
    q: &str,
    caret: Option<usize>,
) -> Result<Completion> {
    let before: String = q.chars().take(caret.unwrap_or(usize::MAX)).collect();
    let (start, items) = match word_at_caret(&before) {
        Some(word) => (word.start, suggestions(reader, project, &word).await?),
        None => (before.chars().count(), Vec::new()),
    };
    Ok(Completion { start, items, mistake: q.parse::<Filter>().err() })
}
