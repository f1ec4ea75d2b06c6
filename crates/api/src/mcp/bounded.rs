//! Keeps an answer small enough for a model's context, and says wherever it cuts.

use serde_json::Value;

use crate::ApiResult;

const MAX_BYTES: usize = 40_000;

/// Tries ever tighter limits on texts and lists.
pub(super) fn answer(outcome: ApiResult<Value>) -> Result<String, String> {
    let whole = outcome.map_err(|error| error.message)?;
    let mut text = String::new();
    for (characters, items) in [(2000, 50), (500, 30), (150, 20), (100, 10), (60, 3)] {
        text = cut(&whole, characters, items).to_string();
        if text.len() <= MAX_BYTES {
            break;
        }
    }
    Ok(text)
}

fn cut(value: &Value, characters: usize, items: usize) -> Value {
    match value {
        Value::String(text) => match text.char_indices().nth(characters) {
            Some((end, _)) => format!("{}… [{} more bytes]", &text[..end], text.len() - end).into(),
            None => value.clone(),
        },
        Value::Array(all) => {
            let rest = (all.len() > items).then(|| format!("[{} more]", all.len() - items).into());
            all.iter().take(items).map(|item| cut(item, characters, items)).chain(rest).collect()
        }
        Value::Object(fields) => {
            let known = fields.iter().filter(|(_, field)| !field.is_null());
            known.map(|(name, field)| (name.clone(), cut(field, characters, items))).collect()
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_huge_answer_is_cut_to_size_and_says_so() {
        let text = answer(Ok(json!({"calls": vec![json!({"text": "東".repeat(10_000)}); 200]}))).unwrap();
        assert!(
            text.len() <= MAX_BYTES && text.contains("more bytes]") && text.contains("[180 more]"),
            "{}",
            text.len()
        );
    }
}
