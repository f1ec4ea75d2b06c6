//! Makes a recording fit a judge's input.

use serde_json::Value;

/// Below this a text says too little, so whole messages go instead.
const MIN_CUT: usize = 400;

/// Cuts the middle out of the longest texts, and then out of the lists, until the whole fits.
pub(super) fn shortened(whole: Value, budget: usize) -> Value {
    let (mut text_bytes, mut items) = (budget, budget / MIN_CUT);
    let mut recording = whole.clone();
    while recording.to_string().len() > budget && items > 1 {
        if text_bytes / 2 >= MIN_CUT {
            text_bytes /= 2;
        } else {
            items /= 2;
        }
        recording = cut(&whole, text_bytes, items);
    }
    recording
}

fn cut(value: &Value, text_bytes: usize, items: usize) -> Value {
    let inner = |value| cut(value, text_bytes, items);
    match value {
        Value::String(text) if text.len() > text_bytes => {
            let head = text.floor_char_boundary(text_bytes / 2);
            let tail = text.ceil_char_boundary(text.len() - text_bytes / 2);
            format!("{}[… {} bytes left out …]{}", &text[..head], tail - head, &text[tail..]).into()
        }
        Value::Array(list) if list.len() > items => {
            let (head, tail) = (items / 2, list.len() - items.div_ceil(2));
            let mark = Value::from(format!("[… {} entries left out …]", tail - head));
            list[..head].iter().map(inner).chain([mark]).chain(list[tail..].iter().map(inner)).collect()
        }
        Value::Array(list) => list.iter().map(inner).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), inner(value))).collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_recording_keeps_its_ends_and_says_what_is_missing() {
        let recording =
            json!({"output": "short", "conversation": vec![format!("a{}z", "東".repeat(3000)); 300]});
        let short = shortened(recording, 20_000);
        let (text, first) = (short.to_string(), short["conversation"][0].as_str().unwrap());
        assert!(text.len() <= 20_000 && text.contains("entries left out"));
        assert!(first.starts_with('a') && first.ends_with('z') && first.contains("bytes left out"));
        assert_eq!(short["output"], "short");
    }
}
