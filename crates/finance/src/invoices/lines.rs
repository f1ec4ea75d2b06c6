//! What a provider's export says, whichever shape it had. These types are stored: a field may be added with a default,
//! but never renamed.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use spanledger_model::{Billing, Money, Timestamp};
use utoipa::ToSchema;

/// Its name is the price list's.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = InvoiceProvider)]
pub enum Provider {
    Anthropic,
    OpenAi,
}

impl Provider {
    pub fn title(self) -> &'static str {
        match self {
            Self::Anthropic => "Anthropic",
            Self::OpenAi => "OpenAI",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ExportKind {
    Usage,
    Cost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Export {
    pub provider: Provider,
    pub kind: ExportKind,
    /// Anthropic's CSV files name workspaces and keys, and its API gives their ids. It also rounds each line to cents.
    pub is_anthropic_csv: bool,
    /// The time that it covers, with the days that have no line.
    pub from: Timestamp,
    pub to: Timestamp,
    /// When one of its days begins. OpenAI's begin at the time that was asked for.
    pub day_start: Timestamp,
    pub lines: Vec<(LineKey, Amounts)>,
}

/// An empty text is one that the export is not grouped by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LineKey {
    pub start: Timestamp,
    pub model: String,
    /// OpenAI calls it a project.
    pub workspace: String,
    pub api_key: String,
    pub tier: String,
    pub speed: String,
    pub region: String,
    pub is_long_context: bool,
    pub item: Item,
}

impl LineKey {
    pub fn billing(&self) -> Billing {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Billing {
            service_tier: given(&self.tier),
            speed: given(&self.speed),
            inference_geo: given(&self.region),
            ..Billing::default()
        }
    }
}

/// What a line of a cost export is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Item {
    /// The line doesn't say.
    #[default]
    Unnamed,
    Tokens(TokenKind),
    Fee(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TokenKind {
    Uncached,
    CacheRead,
    CacheWrite,
    LongCacheWrite,
    Output,
    AudioInput,
    AudioOutput,
}

impl TokenKind {
    pub const ALL: [Self; 7] = [
        Self::Uncached,
        Self::CacheRead,
        Self::CacheWrite,
        Self::LongCacheWrite,
        Self::Output,
        Self::AudioInput,
        Self::AudioOutput,
    ];
}

/// No token is of two kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tokens([u64; TokenKind::ALL.len()]);

impl Tokens {
    pub fn with(mut self, kind: TokenKind, count: u64) -> Self {
        self.0[kind as usize] = self.of(kind).saturating_add(count);
        self
    }

    pub fn of(self, kind: TokenKind) -> u64 {
        self.0[kind as usize]
    }

    pub fn written(self) -> u64 {
        self.of(TokenKind::CacheWrite) + self.of(TokenKind::LongCacheWrite)
    }

    pub fn cached(self) -> u64 {
        self.of(TokenKind::CacheRead) + self.written()
    }

    pub fn input(self) -> u64 {
        self.of(TokenKind::Uncached) + self.of(TokenKind::AudioInput) + self.cached()
    }

    pub fn output(self) -> u64 {
        self.of(TokenKind::Output) + self.of(TokenKind::AudioOutput)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = TokenKind::ALL.into_iter().fold(*self, |sum, kind| sum.with(kind, other.of(kind)));
    }
}

/// `None` is what the export doesn't say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Amounts {
    pub requests: Option<u64>,
    pub tokens: Option<Tokens>,
    pub web_searches: u64,
    pub cost: Option<Money>,
    pub list_cost: Option<Money>,
    /// How many of the export's rows it adds up.
    pub rows: u64,
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        fn add<T: AddAssign + Default>(sum: &mut Option<T>, part: Option<T>) {
            if let Some(part) = part {
                *sum.get_or_insert_default() += part;
            }
        }
        add(&mut self.requests, other.requests);
        add(&mut self.tokens, other.tokens);
        add(&mut self.cost, other.cost);
        add(&mut self.list_cost, other.list_cost);
        self.web_searches += other.web_searches;
        self.rows += other.rows;
    }
}
