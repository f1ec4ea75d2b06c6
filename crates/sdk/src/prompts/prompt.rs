use serde_json::{Value, json};

/// One version of a prompt, from the registry or from your own code.
#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    name: String,
    version: Option<u32>,
    /// A string, or a list of messages and placeholders.
    template: Value,
    config: Value,
}

impl Prompt {
    /// A prompt for when the registry has none to give. `template` is a text, or a list such as
    /// `json!([{"role": "system", "content": "…"}, {"placeholder": "history"}])`.
    pub fn fallback(name: impl Into<String>, template: impl Into<Value>) -> Self {
        Self { name: name.into(), version: None, template: template.into(), config: json!({}) }
    }

    pub(super) fn from_answer(body: &[u8]) -> Option<Self> {
        let answer: Value = serde_json::from_slice(body).ok()?;
        Some(Self {
            name: answer["name"].as_str()?.to_owned(),
            version: Some(answer["version"].as_u64()?.try_into().ok()?),
            template: answer.get("prompt")?.clone(),
            config: answer["config"].clone(),
        })
    }

    /// Its name in the registry.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` for a fallback.
    pub fn version(&self) -> Option<u32> {
        self.version
    }

    /// The model and its settings, or whatever else was saved with the prompt.
    pub fn config(&self) -> &Value {
        &self.config
    }

    /// The text, filled in from an object such as `json!({"city": "Oslo"})`. A variable with no value stays as it is.
    /// The messages of a chat prompt are joined by empty lines.
    pub fn text(&self, values: &Value) -> String {
        let messages = self.messages(values);
        Vec::from_iter(messages.iter().filter_map(|message| message["content"].as_str())).join("\n\n")
    }

    /// The messages, filled in as for [`text`](Self::text). A placeholder takes a list of messages from `values`, and is
    /// left out if there is none. A text prompt is one message of the user.
    pub fn messages(&self, values: &Value) -> Vec<Value> {
        let Some(template) = self.template.as_array() else {
            return vec![
                json!({"role": "user", "content": fill(self.template.as_str().unwrap_or_default(), values)}),
            ];
        };
        let mut messages = Vec::new();
        for message in template {
            match (message["placeholder"].as_str(), message["content"].as_str()) {
                (Some(name), _) => messages.extend(values[name].as_array().into_iter().flatten().cloned()),
                (None, Some(content)) => {
                    messages.push(json!({"role": message["role"], "content": fill(content, values)}))
                }
                (None, None) => messages.push(message.clone()),
            }
        }
        messages
    }
}

/// In one pass, so that braces within a value are no variable.
fn fill(mut template: &str, values: &Value) -> String {
    let mut filled = String::new();
    while let Some(opening) = template.find("{{") {
        filled.push_str(&template[..opening]);
        let variable = template[opening + 2..].split_once("}}");
        let Some((value, rest)) = variable.and_then(|(name, rest)| Some((values.get(name.trim())?, rest)))
        else {
            filled.push('{');
            template = &template[opening + 1..];
            continue;
        };
        match value {
            Value::Null => {}
            Value::String(text) => filled.push_str(text),
            other => filled.push_str(&other.to_string()),
        }
        template = rest;
    }
    filled + template
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_go_in_once_and_other_braces_stay() {
        let chat = json!([{"role": "system", "content": "{{{ city }}} {{count}} {{other}} {{"}, {"placeholder": "history"}]);
        let values =
            json!({"city": "{{count}}", "count": 2, "history": [{"role": "user", "content": "{{city}}"}]});
        assert_eq!(
            Value::from(Prompt::fallback("p", chat).messages(&values)),
            json!([{"role": "system", "content": "{{{count}}} 2 {{other}} {{"}, {"role": "user", "content": "{{city}}"}])
        );
    }
}
