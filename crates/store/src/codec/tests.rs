use std::sync::Arc;

use fastrand::Rng;
use foldhash::HashMap;
use serde_json::json;
use spanledger_model::{
    Attributes, Block, ContentHash, Project, RawEvent, RawLink, RawSource, RawSpan, SpanId, TextRef, TextSet,
    Timestamp, TraceId, Value,
};

use super::{RawWriter, json_text, paged, prompt, read_raw};
use crate::contents::Content;

/// Packs the spans, checks that each unpacks as it was, and returns the bytes stored.
fn check(spans: &[RawSpan]) -> usize {
    let texts = TextSet::new(Project::default());
    let mut writer = RawWriter::new(&texts);
    let packed: Vec<Vec<u8>> = spans.iter().map(|span| writer.write(span)).collect();
    let contents: HashMap<ContentHash, Content> = writer.into_contents().into_iter().collect();
    let texts: HashMap<_, _> =
        contents.iter().filter_map(|(hash, content)| Some((*hash, content.text()?))).collect();
    for (span, packed) in spans.iter().zip(&packed) {
        let joined = paged::join(packed, |hash| contents.get(&hash).map(Content::bytes)).unwrap().unwrap();
        assert_eq!(&read_raw(&joined, &texts).unwrap(), span);
    }
    packed.iter().map(Vec::len).chain(contents.values().map(|content| content.bytes().len())).sum()
}

fn random_text(rng: &mut Rng) -> String {
    const PIECES: [&str; 14] = [
        "\"",
        "\\",
        "\\\"",
        "{",
        "},",
        "[",
        "\\u6771",
        "\\ud83d",
        "東京",
        "😀",
        "\n",
        "\x7f",
        "\\/",
        "plain words here ",
    ];
    let length = [0, 3, 40, 900][rng.usize(..4)];
    (0..length).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

fn random_value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 9 } else { 11 }) {
        0 => Value::Empty,
        1 => Value::Bool(rng.bool()),
        2 => Value::Int(rng.i64(..)),
        3 => Value::Double(rng.f64() - 0.5),
        4 => Value::Bytes((0..rng.usize(..6000)).map(|_| rng.u8(..)).collect()),
        5 => Value::String(random_text(rng)),
        6 => Value::String(format!("[{}", random_text(rng))),
        7 => Value::String(json!([{"content": random_text(rng)}, {"content": random_text(rng)}]).to_string()),
        8 => Value::String(format!("{{\"q\": {}}}", json_text::quote_as_ascii(&random_text(rng)))),
        9 => Value::Array((0..rng.u8(..4)).map(|_| random_value(rng, depth - 1)).collect()),
        _ => Value::Map(random_attributes(rng, depth - 1)),
    }
}

fn random_attributes(rng: &mut Rng, depth: u8) -> Attributes {
    (0..rng.u8(..6)).map(|_| (format!("list.{}.é", rng.u8(..3)), random_value(rng, depth))).collect()
}

#[test]
fn any_span_unpacks_as_it_was() {
    let rng = &mut Rng::with_seed(7);
    let spans: Vec<RawSpan> = (0..100)
        .map(|_| RawSpan {
            source: Arc::new(RawSource {
                resource: random_attributes(rng, 1),
                scope_name: random_text(rng),
                scope_version: "1.2".into(),
                ..RawSource::default()
            }),
            trace_id: TraceId(rng.u128(..).to_be_bytes()),
            parent_span_id: rng.bool().then(|| SpanId(rng.u64(..).to_be_bytes())),
            name: random_text(rng),
            kind: rng.i32(..),
            status_code: rng.i32(..),
            dropped_events: rng.u32(..),
            start: Timestamp(rng.i64(..)),
            end: Timestamp(rng.i64(..)),
            attributes: random_attributes(rng, 2),
            events: vec![RawEvent {
                time: Timestamp(rng.i64(..)),
                name: "e".into(),
                attributes: random_attributes(rng, 1),
            }],
            links: vec![
                RawLink { attributes: random_attributes(rng, 0), ..RawLink::default() };
                rng.usize(..3)
            ],
            log_body: rng.bool().then(|| random_value(rng, 2)),
            ..RawSpan::default()
        })
        .collect();
    check(&spans);
}

#[test]
fn a_history_that_every_call_repeats_is_stored_about_once() {
    let rng = &mut Rng::with_seed(1);
    let messages: Vec<_> = (0..300)
        .map(|_| json!({"role": "tool", "id": rng.u64(..), "content": (0..2000).map(|_| rng.alphabetic()).collect::<String>()}))
        .collect();
    let with_history = |length: usize| RawSpan {
        attributes: vec![("messages".into(), Value::String(json!(messages[..length]).to_string()))],
        ..RawSpan::default()
    };
    let session: Vec<RawSpan> = (1..=60).map(|call| with_history(call * 5)).collect();
    let (stored, once) = (check(&session), 300 * 2000);
    assert!(stored < once * 3 / 2, "{stored} bytes");
}

#[test]
fn a_long_prompt_is_read_from_its_pages_and_is_empty_without_them() {
    let block = |index: u128| Block {
        text: TextRef {
            hash: ContentHash::of(&Project::default(), &index.to_be_bytes()),
            bytes: 9,
            tokens: 2,
        },
        call_id: Some(format!("call_{index}")),
        ..Block::default()
    };
    let blocks: Vec<Block> = (0..500).map(block).collect();
    let texts = TextSet::new(Project::default());
    let mut writer = RawWriter::new(&texts);
    let stored = prompt::write(&blocks, writer.contents()).unwrap();
    let pages: HashMap<_, _> = writer.into_contents().into_iter().collect();
    assert_eq!(prompt::read(&stored, |hash| pages.get(&hash).map(Content::bytes)).unwrap(), blocks);
    assert_eq!(prompt::read(&stored, |_| None).unwrap(), []);
}
