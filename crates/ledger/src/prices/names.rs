//! Providers and models as clouds, gateways and libraries write them. Every name here is in lower case.

use std::sync::LazyLock;

use genai_prices::Calculator;
use regex::Regex;

/// Tried in order, so that `azure.ai.openai` is Azure and `anthropic.vertex` is Google.
const PROVIDER_WORDS: &[(&str, &str)] = &[
    ("azure", "azure"),
    ("az.ai", "azure"),
    ("bedrock", "aws"),
    ("vertex", "google"),
    ("gcp", "google"),
    ("x_ai", "x-ai"),
    ("xai.", "x-ai"),
    ("together", "together"),
    ("fireworks", "fireworks"),
    ("openrouter", "openrouter"),
];

/// Whoever runs a model on these pays no list price for it.
const SELF_HOSTED: &[&str] =
    &["ollama", "vllm", "lmstudio", "lm_studio", "llama.cpp", "llamacpp", "llama_cpp", "sglang"];

static BEDROCK_ID: LazyLock<Regex> = LazyLock::new(|| {
    let makers =
        "anthropic|amazon|meta|mistral|cohere|ai21|deepseek|openai|qwen|xai|moonshotai|zai|nvidia|writer";
    Regex::new(&format!(r"^(?:[a-z-]+\.)?(?:{makers})\.([a-z].*?)(?:-v[0-9]+(?::[0-9a-z]+)*)?$"))
        .expect("the pattern is a constant")
});

static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|[-@]00[0-9]|[-@](?:latest|default)|\[1m\]|:(?:online|nitro|floor|beta|thinking))$")
        .expect("the pattern is a constant")
});

/// The price list's id for a provider.
pub(super) fn provider_id(list: &Calculator, name: &str) -> Option<String> {
    if let Some((_, id)) = PROVIDER_WORDS.iter().find(|(word, _)| name.contains(word)) {
        return Some((*id).to_owned());
    }
    let find = |name| Some(list.find_provider(Some(name), None).ok()??.id().to_owned());
    find(name).or_else(|| find(name.split_once('.')?.0))
}

pub(super) fn is_self_hosted(provider_or_model: &str) -> bool {
    SELF_HOSTED.iter().any(|host| provider_or_model.trim_start_matches("hosted_").starts_with(host))
}

pub(super) fn is_bedrock_id(model: &str) -> bool {
    BEDROCK_ID.is_match(last_part(model))
}

/// The provider that a name such as `groq/llama-3.3-70b` or `eu.anthropic.claude-…` was sent to.
pub(super) fn provider_in_model(list: &Calculator, model: &str) -> Option<String> {
    if is_bedrock_id(model) || model.starts_with("arn:aws") {
        return Some("aws".to_owned());
    }
    provider_id(list, model.split_once(['/', ':'])?.0)
}

/// The ways to write a model, from the most exact to the plainest.
pub(super) fn spellings(model: &str) -> Vec<String> {
    let mut spellings = vec![model.to_owned()];
    spellings.extend(model.match_indices('/').take(8).map(|(slash, _)| model[slash + 1..].to_owned()));
    let mut plain = last_part(model);
    if let Some(name) = BEDROCK_ID.captures(plain).and_then(|captures| captures.get(1)) {
        plain = name.as_str();
    } else if let Some((prefix, name)) = plain.split_once(':')
        && prefix != "ft"
        && name.contains('-')
    {
        plain = name;
    }
    spellings.push(plain.to_owned());
    while let Some(suffix) = SUFFIX.find(plain).filter(|_| spellings.len() < 16) {
        plain = &plain[..suffix.start()];
        spellings.push(plain.to_owned());
    }
    spellings.dedup();
    spellings
}

fn last_part(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}
