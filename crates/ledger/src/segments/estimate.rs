//! How many tokens each piece may have been, by the model's tokenizer and with the framing of messages and tools.

use std::iter::Sum;
use std::ops::Add;

use foldhash::HashMap;
use serde_json::Value;
use spanledger_model::{Block, BlockKind, ContentHash, TextSource};

use super::layout::{BlockPiece, latest_user_message};
use crate::models::Tokenizer;
use crate::tokens::{Makeup, count_cl100k_tokens, count_tokens};

/// The script of a block is read only if it makes at least one part in this many of its prompt.
const NOTABLE_PART: u64 = 200;

/// The least, the likeliest and the most. The bill then says where in between the truth lies.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TokenEstimate {
    pub(super) low: f64,
    pub(super) likely: f64,
    pub(super) high: f64,
}

impl TokenEstimate {
    pub(super) const fn new(low: f64, likely: f64, high: f64) -> Self {
        Self { low, likely, high }
    }

    pub(super) const fn exactly(tokens: f64) -> Self {
        Self::new(tokens, tokens, tokens)
    }

    fn times(self, factor: f64) -> Self {
        Self::new(self.low * factor, self.likely * factor, self.high * factor)
    }
}

impl Add for TokenEstimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.low + other.low, self.likely + other.likely, self.high + other.high)
    }
}

impl Sum for TokenEstimate {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

type PieceKey = (ContentHash, Option<(u32, u32)>);

pub(super) struct Estimator<'a> {
    texts: &'a dyn TextSource,
    /// The flag is set for counts by `cl100k_base`.
    counts: HashMap<(PieceKey, bool), Option<u32>>,
    makeups: HashMap<PieceKey, Makeup>,
    rendered_tools: HashMap<ContentHash, Option<u32>>,
}

impl<'a> Estimator<'a> {
    pub(super) fn new(texts: &'a dyn TextSource) -> Self {
        Self {
            texts,
            counts: HashMap::default(),
            makeups: HashMap::default(),
            rendered_tools: HashMap::default(),
        }
    }

    /// Media is left at zero, as its size shows only in the bill.
    pub(super) fn estimate(
        &mut self,
        prompt: &[Block],
        pieces: &[BlockPiece],
        tokenizer: Tokenizer,
    ) -> Vec<TokenEstimate> {
        let prompt_tokens: u64 = prompt.iter().map(|block| u64::from(block.text.tokens)).sum();
        let latest_user_message = latest_user_message(prompt);
        let question =
            prompt[latest_user_message.clone()].iter().rfind(|block| block.kind == BlockKind::Text);
        let estimate_piece = |piece: &BlockPiece| {
            let block = &prompt[piece.block];
            if block.kind == BlockKind::Media {
                return TokenEstimate::default();
            }
            let tokens = self.count(block, piece.bytes, tokenizer);
            let mut estimate = match factors(tokenizer) {
                None if block.kind == BlockKind::ToolDefinition => self.openai_tool(block, tokens),
                None => TokenEstimate::exactly(tokens),
                Some((narrow, wide)) => {
                    // A short message is taken to be in the script of the user's latest.
                    let is_notable = u64::from(block.text.tokens) * NOTABLE_PART >= prompt_tokens;
                    let sample = question
                        .filter(|_| block.kind == BlockKind::Text)
                        .map(|block| (block.text.hash, None));
                    let sample = if is_notable { Some((block.text.hash, piece.bytes)) } else { sample };
                    let makeup = sample.map(|key| self.makeup(key)).unwrap_or_default();
                    let bytes = piece.bytes.map_or(block.text.bytes, |(start, end)| end - start);
                    let digits = if is_notable {
                        (makeup.split_digits * f64::from(bytes)).min(tokens * 2.0)
                    } else {
                        0.0
                    };
                    narrow.times(tokens * (1.0 - makeup.wide))
                        + wide.times(tokens * makeup.wide)
                        + split_digit(tokenizer).times(digits)
                }
            };
            // Most providers drop the reasoning of earlier turns.
            if block.kind == BlockKind::Reasoning && piece.block < latest_user_message.start {
                estimate = TokenEstimate::new(0.0, 0.0, estimate.high);
            }
            if piece.bytes.is_none_or(|(start, _)| start == 0) { estimate + framing(block) } else { estimate }
        };
        pieces.iter().map(estimate_piece).collect()
    }

    fn count(&mut self, block: &Block, bytes: Option<(u32, u32)>, tokenizer: Tokenizer) -> f64 {
        let is_cl100k = tokenizer == Tokenizer::Cl100k;
        if bytes.is_none() && !is_cl100k {
            return block.text.tokens.into();
        }
        let key = (block.text.hash, bytes);
        let count = if is_cl100k { count_cl100k_tokens } else { count_tokens };
        let counted =
            *self.counts.entry((key, is_cl100k)).or_insert_with(|| with_text(self.texts, key, count));
        let share = bytes.map_or(1.0, |(start, end)| f64::from(end - start) / f64::from(block.text.bytes));
        counted.map_or(f64::from(block.text.tokens) * share, f64::from)
    }

    fn makeup(&mut self, key: PieceKey) -> Makeup {
        *self.makeups.entry(key).or_insert_with(|| with_text(self.texts, key, Makeup::of).unwrap_or_default())
    }

    /// OpenAI shows the model a terser form of a definition than its JSON.
    fn openai_tool(&mut self, block: &Block, as_json: f64) -> TokenEstimate {
        let rendered = *self.rendered_tools.entry(block.text.hash).or_insert_with(|| {
            let definition: Value = serde_json::from_str(&self.texts.text(block.text.hash)?).ok()?;
            let heading =
                format!("{}:{}", string_at(&definition, "name"), string_at(&definition, "description"));
            Some(
                7 + count_tokens(heading.trim_end_matches('.'))
                    + rendered_properties(&definition["parameters"]),
            )
        });
        let likely = rendered.map_or(as_json * 0.8, f64::from);
        TokenEstimate::new(likely.min(as_json) * 0.9, likely, likely.max(as_json * 1.35 + 12.0))
    }
}

fn with_text<T>(texts: &dyn TextSource, (hash, bytes): PieceKey, read: impl FnOnce(&str) -> T) -> Option<T> {
    let text = texts.text(hash)?;
    Some(read(bytes.map_or(Some(&*text), |(start, end)| text.get(start as usize..end as usize))?))
}

fn string_at<'v>(object: &'v Value, key: &str) -> &'v str {
    object[key].as_str().unwrap_or("")
}

fn rendered_properties(schema: &Value) -> u32 {
    let schema = schema.get("items").unwrap_or(schema);
    let Some(properties) = schema["properties"].as_object().filter(|properties| !properties.is_empty())
    else {
        return 0;
    };
    let property_tokens = |(name, property): (&String, &Value)| {
        let line = format!("{name}:{}:{}", string_at(property, "type"), string_at(property, "description"));
        let choices = property["enum"].as_array().into_iter().flatten();
        let choices: u32 = choices.map(|choice| 3 + count_tokens(choice.as_str().unwrap_or("0"))).sum();
        count_tokens(line.trim_end_matches('.')) + choices.max(3) + rendered_properties(property)
    };
    3 + properties.iter().map(property_tokens).sum::<u32>()
}

/// Tokens for each `o200k_base` token, in Latin script and in others. `None` where the count is exact.
fn factors(tokenizer: Tokenizer) -> Option<(TokenEstimate, TokenEstimate)> {
    match tokenizer {
        Tokenizer::O200k | Tokenizer::Cl100k => None,
        Tokenizer::Claude => Some((TokenEstimate::new(1.0, 1.12, 1.3), TokenEstimate::new(1.0, 1.55, 2.0))),
        Tokenizer::FinerClaude => {
            Some((TokenEstimate::new(1.0, 1.45, 1.7), TokenEstimate::new(1.0, 1.7, 2.2)))
        }
        Tokenizer::DigitByDigit => {
            Some((TokenEstimate::new(0.98, 1.02, 1.2), TokenEstimate::new(0.75, 0.9, 1.6)))
        }
        Tokenizer::Unpublished => {
            Some((TokenEstimate::new(0.98, 1.02, 1.25), TokenEstimate::new(0.8, 1.3, 2.2)))
        }
    }
}

/// In Latin script.
pub(crate) fn tokens_per_o200k_token(tokenizer: Tokenizer) -> f64 {
    factors(tokenizer).map_or(1.0, |(narrow, _)| narrow.likely)
}

/// How much counts of what a text would gain with a token for each digit.
fn split_digit(tokenizer: Tokenizer) -> TokenEstimate {
    match tokenizer {
        Tokenizer::DigitByDigit => TokenEstimate::new(0.0, 1.0, 1.0),
        Tokenizer::Unpublished => TokenEstimate::new(0.0, 0.0, 1.0),
        _ => TokenEstimate::default(),
    }
}

/// The role and separators of a message, and the name and id of a tool call.
fn framing(block: &Block) -> TokenEstimate {
    match block.kind {
        BlockKind::ToolDefinition => TokenEstimate::default(),
        BlockKind::ToolCall => TokenEstimate::new(0.0, 8.0, 16.0),
        BlockKind::ToolResult => TokenEstimate::new(0.0, 5.0, 8.0),
        _ if block.continues_message => TokenEstimate::default(),
        _ => TokenEstimate::new(0.0, 4.0, 5.0),
    }
}
