//! Measures the error of segment shares against prompts whose true counts come from a real tokenizer.
//!
//! `cargo test -p spanledger-ledger accuracy -- --nocapture` prints the table in `docs/accounting.md`.

use std::sync::LazyLock;

use bpe_openai::Tokenizer;
use serde_json::json;
use spanledger_model::{Block, BlockKind, SegmentKind};

use crate::scenario::*;

const PROMPTS: usize = 40;
static ENGLISH: LazyLock<String> =
    LazyLock::new(|| include_str!("../../../../LICENSE").split_whitespace().collect::<Vec<_>>().join(" "));
const CODE: &str = include_str!("../../data/samples/code.txt");
const CHINESE: &str = include_str!("../../data/samples/chinese.txt");

fn sample(random: &mut fastrand::Rng, material: &str, characters: std::ops::Range<usize>) -> String {
    let length = random.usize(characters);
    let source = match material {
        "English" => ENGLISH.clone(),
        "Chinese" => return CHINESE.chars().cycle().skip(random.usize(..500)).take(length / 3).collect(),
        "code" => CODE.to_owned(),
        "JSON" => {
            let row = |_| json!({"id": random.u32(..), "price": f64::from(random.u16(..)) / 100.0, "status": "in_transit", "tags": ["tent"]});
            json!((0..60).map(row).collect::<Vec<_>>()).to_string()
        }
        _ => {
            let material = random.choice(["English", "Chinese", "code", "JSON"]).unwrap();
            return sample(random, material, length..length + 1);
        }
    };
    source.chars().cycle().skip(random.usize(..source.len())).take(length).collect()
}

/// An agent's prompt, with the kind that each block truly is.
fn prompt(random: &mut fastrand::Rng, material: &str) -> Vec<(SegmentKind, Block)> {
    let mut text = |characters| sample(random, material, characters);
    let mut blocks: Vec<_> = ["read", "write", "search"]
        .map(|name| (SegmentKind::ToolDefinitions, tool(name, &text(60..400))))
        .into();
    blocks.push((SegmentKind::System, system(&text(1000..6000))));
    for id in ["1", "2"] {
        let [call, result] = exchange(id, "read", &json!({"path": id}).to_string(), &text(200..4000));
        blocks.extend([user(&text(40..800)), call].map(|block| (SegmentKind::History, block)));
        blocks
            .extend([(SegmentKind::ToolResults, result), (SegmentKind::History, assistant(&text(40..1500)))]);
    }
    blocks.push((SegmentKind::UserInput, user(&text(40..1500))));
    blocks
}

/// The mean over the prompts of their worst segment's error, and the worst of all, in points of share.
fn errors(model: &str, truth: &Tokenizer, material: &str) -> (f64, f64) {
    let mut random = fastrand::Rng::with_seed(7);
    let ledger = ledger(json!({}));
    let worst_error = |_| {
        let blocks = prompt(&mut random, material);
        let count = |block: &Block| {
            let framing = if block.kind == BlockKind::ToolDefinition { 0 } else { 3 };
            (truth.count(&*content_of(block.text)) + framing) as u64
        };
        let true_counts: Vec<(SegmentKind, u64)> =
            blocks.iter().map(|(kind, block)| (*kind, count(block))).collect();
        let billed: u64 = true_counts.iter().map(|(_, tokens)| tokens).sum();
        let blocks: Vec<Block> = blocks.into_iter().map(|(_, block)| block).collect();
        let call = split(&ledger, chat(1, 0, model, &blocks).billed(billed));
        let found: Vec<(SegmentKind, u64)> =
            call.segments.iter().map(|segment| (segment.kind, segment.tokens)).collect();
        let of = |counts: &[(SegmentKind, u64)], kind| {
            counts.iter().filter(|count| count.0 == kind).map(|count| count.1).sum::<u64>()
        };
        let error = |(kind, _): &(SegmentKind, u64)| of(&found, *kind).abs_diff(of(&true_counts, *kind));
        found.iter().map(error).max().unwrap() as f64 * 100.0 / billed as f64
    };
    let errors: Vec<f64> = (0..PROMPTS).map(worst_error).collect();
    (errors.iter().sum::<f64>() / PROMPTS as f64, errors.iter().copied().fold(0.0, f64::max))
}

/// The aim is 2 points. The last two rows pair a name with a tokenizer that it doesn't predict, and show how far a
/// prompt that mixes scripts is off then.
#[test]
fn mean_errors_stay_within_their_bounds() {
    let (o200k, cl100k, voyage3) =
        (bpe_openai::o200k_base(), bpe_openai::cl100k_base(), bpe_openai::voyage3_base());
    let rows = [
        (GPT, "o200k_base", o200k, 2.0),
        ("gpt-4", "cl100k_base", cl100k, 2.0),
        ("gemini-2.5-flash", "voyage3_base", voyage3, 2.0),
        ("unknown-model", "cl100k_base", cl100k, 2.0),
        (CLAUDE, "cl100k_base", cl100k, 3.0),
        ("unknown-model", "voyage3_base", voyage3, 6.0),
    ];
    let within_bounds = rows.map(|(model, truth_name, truth, bound_when_mixed)| {
        let row =
            ["English", "Chinese", "code", "JSON", "mixed"].map(|material| errors(model, truth, material));
        let cells = row.map(|(mean, worst)| format!("{mean:.1} / {worst:.1}"));
        println!("| `{model}` | `{truth_name}` | {} |", cells.join(" | "));
        row[..4].iter().all(|(mean, _)| *mean < 2.0) && row[4].0 < bound_when_mixed
    });
    assert_eq!(within_bounds, [true; 6]);
}
