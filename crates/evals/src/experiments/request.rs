//! Puts a case into a prompt.

use std::collections::BTreeMap;

use serde::Deserialize;
use spanledger_model::{Block, BlockKind, Case, Role, Template, TemplatePiece};
use spanledger_query::replay::Draft;

use super::Candidate;
use crate::text::value_text;
use crate::{Message, placeholder_name};

/// Where the user's messages have several open variables, the question goes into one of these.
const QUESTION_NAMES: [&str; 7] =
    ["question", "input", "query", "user_input", "user_message", "message", "text"];

pub(super) struct Request {
    pub draft: Draft,
    /// What the case put into the prompt besides its question.
    pub sources: Vec<String>,
}

type Part = (Block, String);

pub(super) fn for_case(candidate: &Candidate, case: &Case) -> Result<Request, String> {
    let mut draft = candidate.draft.clone();
    let mut conversation =
        Message::list(&case.input).unwrap_or_else(|| vec![Message::new(Role::User, value_text(&case.input))]);
    if !candidate.is_template {
        draft.parts.retain(|(block, _)| block.role == Role::System);
        draft.parts.extend(conversation.into_iter().map(Message::into_part));
        return Ok(Request { draft, sources: Vec::new() });
    }

    let given = |name: &str| case.input.get(name).or(case.metadata.get(name));
    let names = variables(&candidate.draft.parts, None);
    let mut placeholders = candidate.draft.parts.iter().filter_map(|(block, _)| placeholder_name(block));
    if names.iter().copied().chain(&mut placeholders).any(|name| case.input.get(name).is_some()) {
        conversation.clear();
    }
    let mut values: BTreeMap<&str, String> =
        names.iter().filter_map(|name| Some((*name, value_text(given(name)?).into_owned()))).collect();
    let sources = values.values().cloned().collect();
    let mut open = variables(&candidate.draft.parts, Some(Role::User));
    open.retain(|name| !values.contains_key(name));
    let for_question = if let [only] = open[..] {
        Some(only)
    } else {
        open.into_iter().find(|name| QUESTION_NAMES.contains(name))
    };
    let question =
        conversation.pop_if(|last| for_question.is_some() && Template::role_named(&last.role) == Role::User);
    let is_question_placed = question.is_some();
    values.extend(for_question.zip(question).map(|(name, question)| (name, question.content)));
    for name in names {
        let value = values.get(name).or(candidate.defaults.get(name)).cloned().ok_or_else(|| {
            format!(
                "Case `{}` has no value for the variable `{name}` of {}. Add a column or a key of that name.",
                case.id, candidate.title
            )
        })?;
        values.insert(name, value);
    }

    let appended = conversation.pop_if(|_| !is_question_placed);
    let mut parts = Vec::new();
    for (block, text) in draft.parts {
        let Some(name) = placeholder_name(&block) else {
            let is_text = block.kind == BlockKind::Text;
            parts.push((
                block,
                Template::fill(&text, |name| values.get(name).filter(|_| is_text).map(String::as_str)),
            ));
            continue;
        };
        let messages = match given(name) {
            Some(value) => Vec::deserialize(value).map_err(|_| {
                format!(
                    "In case `{}`, `{name}` must be a list of messages, each with a `role` and a `content`.",
                    case.id
                )
            })?,
            None => std::mem::take(&mut conversation),
        };
        parts.extend(messages.into_iter().map(Message::into_part));
    }
    // A prompt that is one text with no place for the question is the instructions.
    let mut texts = parts.iter_mut().filter(|(block, _)| block.kind == BlockKind::Text);
    if let (Some((only, _)), None, Some(_)) = (texts.next(), texts.next(), &appended) {
        only.role = Role::System;
    }
    parts.extend(appended.map(Message::into_part));
    let last_question = parts.iter().rposition(|(block, _)| block.role == Role::User).unwrap_or(parts.len());
    parts.splice(last_question..last_question, conversation.into_iter().map(Message::into_part));
    Ok(Request { draft: Draft { parts, ..draft }, sources })
}

/// Each once, in the texts of one role or of all.
fn variables(parts: &[Part], role: Option<Role>) -> Vec<&str> {
    let mut names = Vec::new();
    let texts = parts
        .iter()
        .filter(|(block, _)| block.kind == BlockKind::Text && role.is_none_or(|role| block.role == role));
    for piece in texts.flat_map(|(_, text)| Template::pieces(text)) {
        if let TemplatePiece::Variable(name) = piece
            && !names.contains(&name)
        {
            names.push(name);
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::RegisteredVersion;

    fn filled(prompt: Value, input: Value) -> Result<String, String> {
        let version = json!({
            "name": "p", "version": 1, "prompt": prompt, "config": {}, "variables": [], "placeholders": [], "labels": [],
            "tags": [], "author": "", "created_at": "2026-03-01T00:00:00Z",
        });
        let draft = RegisteredVersion::deserialize(version).unwrap().draft();
        let candidate = Candidate { draft, is_template: true, ..Candidate::default() };
        let case = Case {
            input,
            metadata: [("shop".to_owned(), "Fernway".into())].into_iter().collect(),
            ..Case::default()
        };
        let parts = for_case(&candidate, &case)?.draft.parts;
        Ok(Vec::from_iter(parts.iter().map(|(block, text)| format!("{}: {text}", block.role))).join(" | "))
    }

    #[test]
    fn a_case_finds_its_place_in_any_shape_of_prompt() {
        let say = |role: &str, content: &str| json!({"role": role, "content": content});
        let turns = json!([say("user", "Hi"), say("assistant", "Hello"), say("user", "Why {{shop}}?")]);
        let (system, asks) = (say("system", "For {{shop}}."), say("user", "Q: {{q}}"));
        for (prompt, input, expected) in [
            (json!("Answer {{q}}"), json!("this"), "user: Answer this"),
            (json!("Be brief."), json!("Why?"), "system: Be brief. | user: Why?"),
            (json!("{{a}} and {{b}}"), json!({"a": 1, "b": "two"}), "user: 1 and two"),
            (
                json!([system]),
                turns.clone(),
                "system: For Fernway. | user: Hi | assistant: Hello | user: Why {{shop}}?",
            ),
            (
                json!([system, asks]),
                turns.clone(),
                "system: For Fernway. | user: Hi | assistant: Hello | user: Q: Why {{shop}}?",
            ),
            (
                json!([{"placeholder": "past"}, system, asks]),
                turns,
                "user: Hi | assistant: Hello | system: For Fernway. | user: Q: Why {{shop}}?",
            ),
            (
                json!([{"placeholder": "past"}, asks]),
                json!({"past": [say("user", "Hi")], "q": "So?"}),
                "user: Hi | user: Q: So?",
            ),
        ] {
            assert_eq!(filled(prompt, input).unwrap(), expected);
        }
        assert!(
            filled(json!([say("system", "In {{language}}.")]), json!("Why?"))
                .unwrap_err()
                .contains("`language`")
        );
    }
}
