//! Finds a template within a recorded prompt, and puts another in its place.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use spanledger_model::{Block, BlockKind, Call, Role, Template, TemplateMessage, TemplatePiece, TextSource};

use super::RecordedCall;
use super::matching::{Split, match_text};
use crate::count_tokens;
use crate::prices::input_buckets;
use crate::stable_hash::StableHash;

/// A block, or a stretch of one that is all stable text or all a variable's value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub hash: u64,
    pub tokens: u32,
    pub is_variable: bool,
    pub ends_block: bool,
    pub is_breakpoint: bool,
}

/// Where a template stands in a prompt, and what it was filled with.
#[derive(Default)]
struct Filling {
    blocks: Range<usize>,
    /// The block of each message.
    messages: Vec<usize>,
    variables: HashMap<String, String>,
    placeholders: HashMap<String, Range<usize>>,
    /// What the app put around a text template, within its block.
    around: (String, String),
}

pub(super) struct Rebuilder<'a> {
    new: &'a Template,
    texts: &'a dyn TextSource,
    token_counts: HashMap<u64, u32>,
    /// Makes each unknown value unlike any other.
    unknown_values: u64,
    pub unknown_variables: BTreeSet<String>,
    pub split: Split,
}

impl<'a> Rebuilder<'a> {
    pub fn new(new: &'a Template, texts: &'a dyn TextSource) -> Self {
        Self {
            new,
            texts,
            token_counts: HashMap::default(),
            unknown_values: 0,
            unknown_variables: BTreeSet::new(),
            split: Split::Early,
        }
    }

    /// The prompt as it was, and as it would be.
    pub fn rebuild(&mut self, recorded: &RecordedCall) -> Option<(Vec<Piece>, Vec<Piece>)> {
        let call = recorded.call;
        let system_prompt;
        let fitting = recorded.templates.iter().find_map(|old| Some((*old, self.find(old, &call.prompt)?)));
        let (old, filling) = match fitting {
            Some(found) => found,
            None if recorded.replaces_system_prompt => {
                system_prompt = self.system_prompt(&call.prompt)?;
                (&system_prompt, self.find(&system_prompt, &call.prompt)?)
            }
            None => return None,
        };
        let breakpoints = breakpoints(call);
        Some((
            self.pieces(old, &filling, call, &breakpoints),
            self.pieces(self.new, &filling, call, &breakpoints),
        ))
    }

    fn system_prompt(&self, prompt: &[Block]) -> Option<Template> {
        let blocks = prompt.iter().skip_while(|block| block.kind == BlockKind::ToolDefinition);
        let message = |block: &Block| {
            let content = self.texts.text(block.text.hash)?.to_string();
            Some(TemplateMessage::Message { role: "system".to_owned(), content })
        };
        blocks
            .take_while(|block| block.role == Role::System)
            .map(message)
            .collect::<Option<_>>()
            .map(Template::Chat)
    }

    fn find(&self, template: &Template, prompt: &[Block]) -> Option<Filling> {
        let text_of = |block: &Block| {
            self.texts.text(block.text.hash).filter(|_| block.kind == BlockKind::Text && !block.cut)
        };
        let messages = match template {
            Template::Chat(messages) => messages,
            Template::Text(text) => {
                return prompt.iter().enumerate().find_map(|(index, block)| {
                    let (variables, around) = match_text(text, &text_of(block)?, self.split)?;
                    Some(Filling {
                        blocks: index..index + 1,
                        messages: vec![index],
                        variables,
                        around,
                        ..Filling::default()
                    })
                });
            }
        };
        let first = prompt.iter().take_while(|block| block.kind == BlockKind::ToolDefinition).count();
        let (mut filling, mut next, mut open) = (Filling::default(), first, None);
        for message in messages {
            let (role, content) = match message {
                TemplateMessage::Message { role, content } => (Template::role_named(role), content),
                TemplateMessage::Placeholder { placeholder } => {
                    filling.placeholders.insert(placeholder.clone(), next..next);
                    open = open.or(Some(placeholder));
                    continue;
                }
            };
            let fits = |index: usize| {
                let (variables, around) = match_text(
                    content,
                    &text_of(&prompt[index]).filter(|_| prompt[index].role == role)?,
                    self.split,
                )?;
                (around.0.trim().is_empty() && around.1.trim().is_empty()).then_some((index, variables))
            };
            // A history holds earlier messages of the same form, so the last one is meant.
            let (index, variables) = match open {
                Some(_) => (next..prompt.len()).rev().find_map(fits)?,
                None if filling.messages.is_empty() => (next..prompt.len()).find_map(fits)?,
                None => (next < prompt.len()).then(|| fits(next))??,
            };
            if filling.messages.is_empty() {
                filling.blocks.start = if open.is_some() { first } else { index };
            }
            filling.placeholders.extend(open.take().map(|name| (name.clone(), next..index)));
            filling.variables.extend(variables);
            filling.messages.push(index);
            next = index + 1;
        }
        filling.blocks.end = if open.is_some() { prompt.len() } else { next };
        filling.placeholders.extend(open.map(|name| (name.clone(), next..prompt.len())));
        (!filling.messages.is_empty()).then_some(filling)
    }

    fn pieces(
        &mut self,
        template: &Template,
        filling: &Filling,
        call: &Call,
        breakpoints: &[bool],
    ) -> Vec<Piece> {
        let recorded = |blocks: Range<usize>| {
            blocks.map(|index| Piece {
                hash: StableHash::of(call.prompt[index].text.hash.0).finish(),
                tokens: call.prompt[index].text.tokens,
                is_variable: index >= filling.blocks.start,
                ends_block: true,
                is_breakpoint: breakpoints[index],
            })
        };
        let mut pieces: Vec<Piece> = recorded(0..filling.blocks.start).collect();
        let messages = template.messages(call.prompt[filling.messages[0]].role);
        let last_of_role = |wanted: Role| {
            let has_role = |message: &TemplateMessage| matches!(message, TemplateMessage::Message { role, .. } if Template::role_named(role) == wanted);
            messages.iter().rposition(has_role)
        };
        pieces.extend(self.text_piece(&filling.around.0, false));
        for (position, message) in messages.iter().enumerate() {
            match message {
                TemplateMessage::Placeholder { placeholder } => match filling.placeholders.get(placeholder) {
                    Some(blocks) => pieces.extend(recorded(blocks.clone())),
                    None => pieces.push(self.unknown(placeholder)),
                },
                TemplateMessage::Message { content, .. } => {
                    self.fill(content, filling, &mut pieces);
                    if position + 1 == messages.len() {
                        pieces.extend(self.text_piece(&filling.around.1, true));
                    }
                    // The app sets the breakpoints, and is taken to mark the last message of the same roles.
                    let marks = |index: &usize| {
                        breakpoints[*index] && last_of_role(call.prompt[*index].role) == Some(position)
                    };
                    if let Some(last) = pieces.last_mut() {
                        (last.ends_block, last.is_breakpoint) = (true, filling.messages.iter().any(marks));
                    }
                }
            }
        }
        pieces.extend(recorded(filling.blocks.end..call.prompt.len()));
        pieces
    }

    fn fill(&mut self, content: &str, filling: &Filling, pieces: &mut Vec<Piece>) {
        for piece in Template::pieces(content) {
            pieces.extend(match piece {
                TemplatePiece::Literal(text) => self.text_piece(text, false),
                TemplatePiece::Variable(name) => match filling.variables.get(name) {
                    Some(value) => self.text_piece(value, true),
                    None => Some(self.unknown(name)),
                },
            });
        }
    }

    fn text_piece(&mut self, text: &str, is_variable: bool) -> Option<Piece> {
        let hash = StableHash::of(text).finish();
        let tokens = *self.token_counts.entry(hash).or_insert_with(|| count_tokens(text));
        (!text.is_empty()).then_some(Piece {
            hash,
            tokens,
            is_variable,
            ends_block: false,
            is_breakpoint: false,
        })
    }

    fn unknown(&mut self, name: &str) -> Piece {
        self.unknown_variables.insert(name.to_owned());
        self.unknown_values += 1;
        Piece {
            hash: self.unknown_values,
            tokens: 0,
            is_variable: true,
            ends_block: false,
            is_breakpoint: false,
        }
    }
}

/// Where a library records none, one is put at the block that ends nearest to what was read and written.
fn breakpoints(call: &Call) -> Vec<bool> {
    let mut marks: Vec<bool> = call.prompt.iter().map(|block| block.cache_breakpoint).collect();
    if marks.contains(&true) {
        return marks;
    }
    let billed = input_buckets(call.usage);
    let counted: f64 = call.prompt.iter().map(|block| f64::from(block.text.tokens)).sum();
    let cached =
        counted * (billed.read + billed.write) as f64 / call.usage.input_tokens.unwrap_or(1).max(1) as f64;
    let (mut end, mut nearest) = (0.0, (f64::INFINITY, 0));
    for (index, block) in call.prompt.iter().enumerate() {
        end += f64::from(block.text.tokens);
        if (end - cached).abs() < nearest.0 {
            nearest = ((end - cached).abs(), index);
        }
    }
    marks[nearest.1] = true;
    marks
}
