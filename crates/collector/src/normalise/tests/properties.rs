//! What must hold for any order, batching and repetition, and for any input at all.

use fastrand::Rng;
use serde_json::json;
use spanledger_ledger::find_calls;
use spanledger_model::{RawSpan, Timestamp, Value};

use super::build::{billed, chat, run, span, tool};
use super::recordings::recordings;
use super::settle;

#[test]
fn order_batching_and_repetition_change_no_total() {
    let mut rng = Rng::with_seed(3);
    for recording in recordings() {
        let mut outcome = settle(recording.requests.clone());
        let mut raws = recording.requests.concat();
        for _ in 0..3 {
            let mut sent: Vec<RawSpan> = raws.iter().filter(|_| rng.bool()).cloned().collect();
            rng.shuffle(&mut raws);
            sent.extend(raws.iter().cloned());
            let shuffled = settle(sent.chunks(rng.usize(1..=sent.len())).map(<[RawSpan]>::to_vec));
            let summary =
                |ledger: &spanledger_model::TraceLedger| (ledger.trace.totals, ledger.trace.context.clone());
            assert!(
                shuffled.ledgers.iter().map(summary).eq(outcome.ledgers.iter().map(summary)),
                "{}",
                recording.name
            );
        }
        let ledgers = find_calls(&outcome.spans);
        rng.shuffle(&mut outcome.spans);
        assert!(find_calls(&outcome.spans) == ledgers, "{}", recording.name);
    }
}

#[test]
fn any_graph_gives_one_answer_with_each_span_in_one_call_at_most() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..300 {
        let count = rng.u64(1..30);
        let raws = (1..=count).map(|number| {
            let raw = match rng.u8(0..6) {
                0 => span(number, json!({"session.id": rng.u8(0..3), "u.input_tokens": rng.u8(0..3)})),
                1 => tool(number, ["a", "b"][rng.usize(0..2)]),
                2 => chat(number, json!({})),
                3 => billed(number, 1).with(json!({"g.response.id": rng.u8(0..3)})),
                _ => billed(number, rng.u64(1..3)),
            };
            let raw = raw
                .by(["", "a", "b"][rng.usize(0..3)])
                .in_trace(rng.u8(1..3))
                .during(rng.i64(0..4), rng.i64(0..8));
            let raw = if rng.u8(0..4) == 0 { raw.failing("Broke") } else { raw };
            if rng.u8(0..4) == 0 { raw } else { raw.under(rng.u64(1..=count)) }
        });
        let mut outcome = run(raws.collect::<Vec<_>>());
        assert_eq!(outcome.totals().spans, count);
        let mut in_calls: Vec<_> = outcome.calls().iter().flat_map(|call| call.span_ids.clone()).collect();
        in_calls.sort_unstable();
        assert!(in_calls.windows(2).all(|pair| pair[0] != pair[1]));
        let ledgers = find_calls(&outcome.spans);
        rng.shuffle(&mut outcome.spans);
        assert_eq!(find_calls(&outcome.spans), ledgers);
    }
}

fn damage_text(rng: &mut Rng, text: &mut String) {
    const SPLINTERS: [&str; 12] =
        ["\"", "'", "\\", "{", "[", "]", "}", "\\ud83d", "\\u", "東", "-1e999", ":,"];
    for _ in 0..rng.usize(1..4) {
        let place = text.floor_char_boundary(rng.usize(0..=text.len()));
        match rng.u8(0..3) {
            0 => text.truncate(place),
            1 => text.insert_str(place, SPLINTERS[rng.usize(..SPLINTERS.len())]),
            _ => drop(text.drain(place..text.floor_char_boundary(place + rng.usize(1..9)))),
        }
    }
}

fn damage(rng: &mut Rng, value: &mut Value) {
    match value {
        Value::String(text) if rng.u8(0..4) > 0 => damage_text(rng, text),
        Value::Array(items) if rng.bool() => items.iter_mut().for_each(|item| damage(rng, item)),
        Value::Map(fields) if rng.bool() => fields.iter_mut().for_each(|(_, field)| damage(rng, field)),
        _ => {
            *value = match rng.u8(0..8) {
                0 => Value::Empty,
                1 => Value::Int([i64::MIN, -1, 0, 9_999_999_999, i64::MAX][rng.usize(0..5)]),
                2 => Value::Double([f64::NAN, f64::MAX, f64::NEG_INFINITY, -0.0][rng.usize(0..4)]),
                3 => Value::Bytes(vec![0xff, b'{']),
                4 => Value::String("[".repeat(3000)),
                5 => Value::String(r#"[{"role":"user","type":"text","content":"#.repeat(300)),
                6 => Value::Array(vec![value.clone()]),
                _ => Value::Bool(true),
            }
        }
    }
}

#[test]
fn no_damage_panics_a_dialect_or_loses_a_span() {
    let mut rng = Rng::with_seed(7);
    let recordings = recordings();
    let all: Vec<RawSpan> = recordings.iter().flat_map(|recording| recording.requests.concat()).collect();
    for recording in recordings.iter().cycle().take(recordings.len() * 6) {
        let mut raws = recording.requests.concat();
        for raw in &mut raws {
            // Another library's attributes on the same span.
            raw.attributes
                .extend(all[rng.usize(..all.len())].attributes.iter().filter(|_| rng.u8(0..8) == 0).cloned());
            let events = raw.events.iter_mut().flat_map(|event| &mut event.attributes);
            for value in
                raw.attributes.iter_mut().chain(events).map(|(_, value)| value).chain(&mut raw.log_body)
            {
                if rng.u8(0..4) == 0 {
                    damage(&mut rng, value);
                }
            }
            if rng.u8(0..10) == 0 {
                (raw.start, raw.end) = (Timestamp::MAX, Timestamp::MIN);
            }
        }
        let spans = raws.iter().filter(|raw| raw.log_body.is_none()).count() as u64;
        assert!(settle([raws]).totals().spans >= spans, "{}", recording.name);
    }
}
