//! A cache holds prefixes, so whatever follows a part that changes is paid for in full.

use spanledger_model::{Role, Template, TemplateMessage, TemplatePiece};

use crate::count_tokens;

/// A closing line or two is usual, and costs next to nothing.
const MIN_STABLE_TOKENS: u32 = 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheWarning {
    /// A variable or a placeholder.
    pub name: String,
    pub is_placeholder: bool,
    /// The stable text that follows its first use.
    pub tokens_after: u32,
}

/// In the order of the prompt.
pub fn cache_warnings(template: &Template) -> Vec<CacheWarning> {
    let (mut warnings, mut stable_tokens) = (Vec::<CacheWarning>::new(), 0);
    for message in template.messages(Role::System).iter().rev() {
        let pieces = match message {
            TemplateMessage::Message { content, .. } => Template::pieces(content),
            TemplateMessage::Placeholder { placeholder } => vec![TemplatePiece::Variable(placeholder)],
        };
        for piece in pieces.into_iter().rev() {
            match piece {
                TemplatePiece::Literal(text) => stable_tokens += count_tokens(text),
                TemplatePiece::Variable(name) if stable_tokens >= MIN_STABLE_TOKENS => {
                    let is_placeholder = message.placeholder().is_some();
                    warnings.push(CacheWarning {
                        name: name.to_owned(),
                        is_placeholder,
                        tokens_after: stable_tokens,
                    });
                }
                TemplatePiece::Variable(_) => {}
            }
        }
    }
    warnings.reverse();
    let mut named = foldhash::HashSet::default();
    warnings.retain(|warning| named.insert(warning.name.clone()));
    warnings
}
