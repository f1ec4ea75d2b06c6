//! What each thing in a session's context cost, over all the calls that carried it: a file that was read, a command's
//! output, an MCP server's tools, a skill, a memory file.

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use spanledger_ledger::BlockCost;
use spanledger_model::{BlockKind, Call, ContentHash, Money, SegmentKind, SpanId};
use utoipa::ToSchema;

use super::{Paging, Session, Step};
use crate::{Reader, Result};

const ITEMS_PER_PAGE: usize = 100;
const CALLS_PER_READ: usize = 100;
const ARGUMENT_CHARACTERS: usize = 2000;
const MAX_SUBJECT_BYTES: usize = 200;
/// The argument that says what a tool was used on.
const SUBJECT_KEYS: [&str; 11] = [
    "file_path",
    "absolute_path",
    "command",
    "cmd",
    "url",
    "pattern",
    "query",
    "skill",
    "path",
    "dir_path",
    "description",
];

#[derive(Debug, Serialize, ToSchema)]
pub struct ContextItem {
    /// The first call that carried it.
    #[serde(skip)]
    pub step: Step,
    pub first_call_id: SpanId,
    pub kind: SegmentKind,
    /// The tool, the skill, the memory file or the section. Null for the definitions of an MCP server's tools.
    pub label: Option<String>,
    pub mcp_server: Option<String>,
    /// For a tool's results: its file, command or other arguments.
    pub subject: Option<String>,
    /// How many calls carried it.
    pub calls: u64,
    /// Billed, over all those calls. The split of a call's input is an estimate.
    pub tokens: u64,
    /// Null where none of those calls has a price.
    pub cost_usd: Option<Money>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ContextCost {
    pub paging: Paging,
    /// The most expensive first. Those of all pages add up to `input_cost_usd`.
    pub items: Vec<ContextItem>,
    pub input_cost_usd: Money,
    pub output_cost_usd: Money,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key<Subject> {
    kind: SegmentKind,
    label: Option<String>,
    mcp_server: Option<String>,
    subject: Option<Subject>,
}

#[derive(Default)]
struct Sum {
    /// As indexes, in order, and with repeats once sums are joined.
    calls: Vec<usize>,
    tokens: u64,
    cost: Option<Money>,
}

impl Sum {
    fn add(&mut self, calls: &[usize], tokens: u64, cost: Option<Money>) {
        if self.calls.last() != calls.first() || calls.len() > 1 {
            self.calls.extend(calls);
        }
        self.tokens += tokens;
        self.cost = cost.map(|cost| cost + self.cost.unwrap_or_default()).or(self.cost);
    }
}

pub async fn context_cost(reader: &Reader, session: &Session, page: Option<usize>) -> Result<ContextCost> {
    let mut by_arguments: HashMap<Key<ContentHash>, Sum> = HashMap::default();
    for first in (0..session.calls.len()).step_by(CALLS_PER_READ) {
        let calls =
            session.load_prompts(reader, first..(first + CALLS_PER_READ).min(session.calls.len())).await?;
        let ledger = reader.ledger();
        by_arguments = spanledger_cpu::compute(move || {
            for ((index, call), costs) in calls.iter().zip(ledger.block_costs(calls.values())) {
                add_call(&mut by_arguments, *index, call, &costs);
            }
            by_arguments
        })
        .await?;
    }
    let hashes: HashSet<ContentHash> = by_arguments.keys().filter_map(|key| key.subject).collect();
    let arguments =
        reader.store.contents.text_beginnings(&session.project, hashes, Some(ARGUMENT_CHARACTERS)).await?;
    let mut by_subject: HashMap<Key<String>, Sum> = HashMap::default();
    for (Key { kind, label, mcp_server, subject }, sum) in by_arguments {
        let subject = subject.and_then(|hash| Some(subject_of(arguments.get(&hash)?)));
        by_subject
            .entry(Key { kind, label, mcp_server, subject })
            .or_default()
            .add(&sum.calls, sum.tokens, sum.cost);
    }

    let mut items: Vec<ContextItem> =
        by_subject.into_iter().map(|(key, sum)| item(session, key, sum)).collect();
    items.sort_by_cached_key(|item| {
        (std::cmp::Reverse((item.cost_usd, item.tokens)), item.kind, item.label.clone(), item.subject.clone())
    });
    let paging = Paging::new(items.len(), ITEMS_PER_PAGE, page);
    Ok(ContextCost {
        paging,
        input_cost_usd: items.iter().filter_map(|item| item.cost_usd).sum(),
        output_cost_usd: session.calls.iter().filter_map(|call| call.output_cost).sum(),
        items: items.drain(paging.range()).collect(),
    })
}

fn add_call(sums: &mut HashMap<Key<ContentHash>, Sum>, index: usize, call: &Call, costs: &[BlockCost]) {
    let requests = call.prompt.iter().filter(|block| block.kind == BlockKind::ToolCall);
    let arguments: HashMap<&str, ContentHash> =
        requests.filter_map(|block| Some((block.call_id.as_deref()?, block.text.hash))).collect();
    for BlockCost { segment, block, tokens, cost } in costs {
        let result =
            block.map(|block| &call.prompt[block]).filter(|_| segment.kind == SegmentKind::ToolResults);
        let is_of_server = segment.kind == SegmentKind::ToolDefinitions && segment.mcp_server.is_some();
        let key = Key {
            kind: segment.kind,
            label: segment.label.clone().filter(|_| !is_of_server),
            mcp_server: segment.mcp_server.clone(),
            subject: result.and_then(|result| arguments.get(result.call_id.as_deref()?).copied()),
        };
        sums.entry(key).or_default().add(&[index], *tokens, *cost);
    }
}

fn item(session: &Session, key: Key<String>, mut sum: Sum) -> ContextItem {
    sum.calls.sort_unstable();
    sum.calls.dedup();
    let first = sum.calls.first().copied().unwrap_or_default();
    ContextItem {
        step: Step::Call(first),
        first_call_id: session.calls[first].id,
        kind: key.kind,
        label: key.label,
        mcp_server: key.mcp_server,
        subject: key.subject,
        calls: sum.calls.len() as u64,
        tokens: sum.tokens,
        cost_usd: sum.cost,
    }
}

/// Only the beginning of long arguments is read, so a value is looked for by its key and not by parsing the whole.
fn subject_of(arguments: &str) -> String {
    let value_of = |key: &&str| {
        let (_, rest) = arguments.split_once(&format!("\"{key}\":"))?;
        match serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()? {
            serde_json::Value::String(text) => Some(text),
            serde_json::Value::Array(words) => {
                Some(words.iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" "))
            }
            _ => None,
        }
    };
    let subject = SUBJECT_KEYS.iter().find_map(value_of).unwrap_or_else(|| arguments.to_owned());
    subject[..subject.floor_char_boundary(MAX_SUBJECT_BYTES)].to_owned()
}
