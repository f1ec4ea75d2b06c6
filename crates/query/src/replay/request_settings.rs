//! The settings and built-in tools that each API takes, under its own names.

use serde_json::{Map, Value, json};

use super::RequestFormat;

type Settings = Map<String, Value>;

const OF_BOTH_OPENAI_APIS: [&str; 6] = [
    "temperature",
    "top_p",
    "tool_choice",
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_retention",
];
const OF_CHAT: [&str; 7] = [
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
    "verbosity",
];
const OF_RESPONSES: [&str; 3] = ["context_management", "reasoning", "text"];
const OF_MESSAGES: [&str; 9] = [
    "context_management",
    "output_config",
    "speed",
    "stop_sequences",
    "temperature",
    "thinking",
    "tool_choice",
    "top_k",
    "top_p",
];

impl RequestFormat {
    pub(super) fn has_setting(self, name: &str) -> bool {
        match self {
            Self::Openai => OF_BOTH_OPENAI_APIS.contains(&name) || OF_CHAT.contains(&name),
            Self::Responses => OF_BOTH_OPENAI_APIS.contains(&name) || OF_RESPONSES.contains(&name),
            Self::Anthropic => OF_MESSAGES.contains(&name),
        }
    }

    /// Rewrites the settings that another API spells differently. The rest stay.
    pub(super) fn translate(self, settings: &mut Settings) {
        match self {
            Self::Openai => for_chat(settings),
            Self::Responses => for_responses(settings),
            Self::Anthropic => rename(settings, "stop", "stop_sequences"),
        }
    }

    /// The API that defines this tool, or `None` for a function of the app. Anthropic's types end in a date.
    pub(super) fn of_built_in_tool(tool: &Settings) -> Option<Self> {
        let kind = tool.get("type")?.as_str().filter(|kind| *kind != "function")?;
        let is_dated =
            kind.rsplit('_').next().is_some_and(|end| end.len() == 8 && end.parse::<u32>().is_ok());
        Some(if is_dated { Self::Anthropic } else { Self::Responses })
    }
}

/// The AI SDK wraps a built-in tool as `{"id": "openai.web_search", "args": …}`.
pub(super) fn unwrapped(tool: Settings) -> Settings {
    let is_wrapped =
        tool.get("type").and_then(Value::as_str).is_some_and(|kind| kind.starts_with("provider"));
    let id = tool.get("id").and_then(Value::as_str).and_then(|id| id.split_once('.'));
    let Some((provider, kind)) = id.filter(|_| is_wrapped) else { return tool };
    let mut plain = Settings::from_iter([("type".to_owned(), kind.into())]);
    if provider == "anthropic" {
        plain.extend(tool.get("name").map(|name| ("name".to_owned(), name.clone())));
    }
    for (key, value) in tool.get("args").and_then(Value::as_object).into_iter().flatten() {
        let snake_case = |letter: char| match letter.is_ascii_uppercase() {
            true => format!("_{}", letter.to_ascii_lowercase()),
            false => letter.to_string(),
        };
        plain.insert(key.chars().map(snake_case).collect(), value.clone());
    }
    plain
}

fn rename(settings: &mut Settings, from: &str, to: &str) {
    if let Some(value) = settings.shift_remove(from) {
        settings.insert(to.into(), if value.is_string() { json!([value]) } else { value });
    }
}

fn for_chat(settings: &mut Settings) {
    rename(settings, "stop_sequences", "stop");
    let (reasoning, text) = (settings.shift_remove("reasoning"), settings.shift_remove("text"));
    let (reasoning, mut text) = (reasoning.unwrap_or_default(), text.unwrap_or_default());
    let mut format = text.get_mut("format").map(Value::take).unwrap_or_default();
    if let Some(fields) = format.as_object_mut().filter(|fields| fields.contains_key("schema")) {
        fields.shift_remove("type");
        format = json!({"type": "json_schema", "json_schema": fields});
    }
    for (name, value) in [
        ("reasoning_effort", &reasoning["effort"]),
        ("verbosity", &text["verbosity"]),
        ("response_format", &format),
    ] {
        if !value.is_null() {
            settings.insert(name.into(), value.clone());
        }
    }
    let choice =
        settings.get("tool_choice").filter(|choice| choice.is_object() && choice["function"].is_null());
    match choice.map(|choice| choice["name"].clone()) {
        None => {}
        // It names a built-in tool, which this API lacks.
        Some(Value::Null) => drop(settings.shift_remove("tool_choice")),
        Some(name) => settings["tool_choice"] = json!({"type": "function", "function": {"name": name}}),
    }
}

fn for_responses(settings: &mut Settings) {
    if let Some(Value::Object(mut format)) = settings.shift_remove("response_format") {
        if let Some(Value::Object(schema)) = format.shift_remove("json_schema") {
            format.extend(schema);
        }
        nest(settings, "text", "format", format.into());
    }
    for (name, parent, key) in
        [("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")]
    {
        if let Some(value) = settings.shift_remove(name) {
            nest(settings, parent, key, value);
        }
    }
    if let Some(name) = settings.get("tool_choice").and_then(|choice| choice["function"].get("name")).cloned()
    {
        settings["tool_choice"] = json!({"type": "function", "name": name});
    }
}

fn nest(settings: &mut Settings, parent: &str, key: &str, value: Value) {
    if let Value::Object(fields) = settings.entry(parent).or_insert(json!({})) {
        fields.insert(key.into(), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_tool_loses_the_ai_sdk_s_wrapper() {
        for (id, args, plain, api) in [
            (
                "openai.web_search",
                json!({"searchContextSize": "low"}),
                json!({"type": "web_search", "search_context_size": "low"}),
                RequestFormat::Responses,
            ),
            (
                "anthropic.web_search_20250305",
                json!({"maxUses": 2}),
                json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 2}),
                RequestFormat::Anthropic,
            ),
        ] {
            let wrapped = json!({"type": "provider", "id": id, "name": "web_search", "args": args});
            let tool = unwrapped(wrapped.as_object().unwrap().clone());
            assert_eq!((RequestFormat::of_built_in_tool(&tool), json!(tool)), (Some(api), plain));
        }
    }

    #[test]
    fn settings_go_from_one_openai_api_to_the_other_and_back() {
        let chat = json!({
            "reasoning_effort": "low",
            "verbosity": "high",
            "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}},
            "tool_choice": {"type": "function", "function": {"name": "ls"}},
        });
        let responses = json!({
            "reasoning": {"effort": "low"},
            "text": {"verbosity": "high", "format": {"type": "json_schema", "name": "n", "schema": {}}},
            "tool_choice": {"type": "function", "name": "ls"},
        });
        let mut settings = chat.as_object().unwrap().clone();
        RequestFormat::Responses.translate(&mut settings);
        assert_eq!(json!(settings), responses);
        RequestFormat::Openai.translate(&mut settings);
        assert_eq!(json!(settings), chat);
    }
}
