//! Puts one text, such as a `repr` or JSON that is cut short, under each key whose value a dialect parses.
#![cfg_attr(feature = "link", no_main)]

mod books;

use spanledger_model::{RawSpan, SpanId, Value};

const KINDS: [&str; 4] = ["LLM", "TOOL", "RETRIEVER", "UNKNOWN"];
const KEYS: [&str; 8] = [
    "input.value",
    "output.value",
    "gen_ai.usage.raw",
    "gen_ai.usage.details",
    "gen_ai.tool.definitions",
    "llm.invocation_parameters",
    "metadata",
    "tag.tags",
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let span = |(number, kind): (u8, &str)| {
        let attributes = KEYS
            .map(|key| (key, text))
            .into_iter()
            .chain([("openinference.span.kind", kind), ("llm.model_name", "gpt-4o")]);
        RawSpan {
            span_id: SpanId([number; 8]),
            attributes: attributes
                .map(|(key, value)| (key.to_owned(), Value::String(value.to_owned())))
                .collect(),
            ..RawSpan::default()
        }
    };
    books::settle((1..).zip(KINDS).map(span).collect());
});

#[cfg(not(feature = "link"))]
fn main() {
    eprintln!("Run this with scripts/fuzz.");
}
