//! A prompt with variables in double braces, and places for whole messages.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Role;

/// A text, or the messages of a chat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(
    untagged,
    expecting = "a text, or a list in which each item has a text `role` and `content`, or a `placeholder`"
)]
pub enum Template {
    Text(String),
    Chat(Vec<TemplateMessage>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum TemplateMessage {
    Message {
        role: String,
        content: String,
    },
    /// The app puts a list of messages here, such as the history.
    Placeholder {
        placeholder: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplatePiece<'a> {
    Literal(&'a str),
    Variable(&'a str),
}

impl Template {
    /// `text` or `chat`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Text(_) => "text",
            Self::Chat(_) => "chat",
        }
    }

    /// Divides a text at its variables.
    pub fn pieces(mut text: &str) -> Vec<TemplatePiece<'_>> {
        let mut pieces = Vec::new();
        let mut literal_bytes = 0;
        while let Some(opening) = text[literal_bytes..].find("{{").map(|offset| literal_bytes + offset) {
            let Some((name, rest)) = text[opening + 2..].split_once("}}") else { break };
            if !is_variable_name(name.trim()) {
                // Such as JSON with two opening braces.
                literal_bytes = opening + 1;
                continue;
            }
            pieces.extend([TemplatePiece::Literal(&text[..opening]), TemplatePiece::Variable(name.trim())]);
            (text, literal_bytes) = (rest, 0);
        }
        pieces.push(TemplatePiece::Literal(text));
        pieces.retain(|piece| *piece != TemplatePiece::Literal(""));
        pieces
    }

    /// A variable with no value stays as it is.
    pub fn fill<'v>(text: &str, value_of: impl Fn(&str) -> Option<&'v str>) -> String {
        let mut filled = String::new();
        for piece in Self::pieces(text) {
            match piece {
                TemplatePiece::Literal(literal) => filled.push_str(literal),
                TemplatePiece::Variable(name) => match value_of(name) {
                    Some(value) => filled.push_str(value),
                    None => filled.extend(["{{", name, "}}"]),
                },
            }
        }
        filled
    }

    /// A text is one message with this role.
    pub fn messages(&self, role: Role) -> Cow<'_, [TemplateMessage]> {
        match self {
            Self::Text(text) => {
                vec![TemplateMessage::Message { role: role.to_string(), content: text.clone() }].into()
            }
            Self::Chat(messages) => messages.into(),
        }
    }

    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => vec![text],
            Self::Chat(messages) => messages.iter().filter_map(TemplateMessage::content).collect(),
        }
    }

    /// Each once, in order of first use.
    pub fn variables(&self) -> Vec<&str> {
        let (mut names, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for piece in self.texts().into_iter().flat_map(Self::pieces) {
            if let TemplatePiece::Variable(name) = piece
                && seen.insert(name)
            {
                names.push(name);
            }
        }
        names
    }

    pub fn placeholders(&self) -> Vec<&str> {
        let Self::Chat(messages) = self else { return Vec::new() };
        messages.iter().filter_map(TemplateMessage::placeholder).collect()
    }

    /// For comparing by line. Each message stands under its role.
    pub fn to_lines(&self) -> String {
        let message = |message: &TemplateMessage| match message {
            TemplateMessage::Message { role, content } => format!("[{role}]\n{content}\n"),
            TemplateMessage::Placeholder { placeholder } => format!("[placeholder: {placeholder}]\n"),
        };
        match self {
            Self::Text(text) => format!("{text}\n"),
            Self::Chat(messages) => messages.iter().map(message).collect(),
        }
    }

    /// The role that a message's own word for it stands for.
    pub fn role_named(name: &str) -> Role {
        match name.to_ascii_lowercase().as_str() {
            "system" | "developer" => Role::System,
            "assistant" | "ai" | "model" => Role::Assistant,
            _ => Role::User,
        }
    }
}

impl TemplateMessage {
    pub fn content(&self) -> Option<&str> {
        match self {
            Self::Message { content, .. } => Some(content),
            Self::Placeholder { .. } => None,
        }
    }

    pub fn placeholder(&self) -> Option<&str> {
        match self {
            Self::Message { .. } => None,
            Self::Placeholder { placeholder } => Some(placeholder),
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_-. ".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_that_hold_no_name_are_text() {
        let text = r#"{{ name }}: {"a":{{"b":1}}} {{{città}}} {{name}} {{open"#;
        assert_eq!(Template::Text(text.into()).variables(), ["name", "città"]);
        let filled = Template::fill(text, |name| (name == "name").then_some("{{città}}"));
        assert_eq!(filled, r#"{{città}}: {"a":{{"b":1}}} {{{città}}} {{città}} {{open"#);
    }
}
