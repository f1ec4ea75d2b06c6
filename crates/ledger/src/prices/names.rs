//! Providers and models as clouds, gateways and libraries write them. Every name here is in lower case.

use std::sync::LazyLock;

use regex::Regex;

use super::list::PriceList;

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

/// The ports that these servers take by default. Loopback alone proves nothing, since gateways run there too.
const LOCAL_SERVER_PORTS: &[(&str, &str)] = &[("11434", "ollama"), ("1234", "lmstudio")];

/// Many hosts serve these models, each at its own price.
const OPEN_WEIGHTS: &[&str] = &[
    "deepseek",
    "gpt-oss",
    "llama",
    "qwen",
    "qwq",
    "gemma",
    "stral",
    "xtral",
    "kimi",
    "glm",
    "minimax",
    "phi-",
    "nemotron",
    "whisper-large",
];

static BEDROCK_ID: LazyLock<Regex> = LazyLock::new(|| {
    let makers =
        "anthropic|amazon|meta|mistral|cohere|ai21|deepseek|openai|qwen|xai|moonshotai|zai|nvidia|writer";
    Regex::new(&format!(r"^(?:[a-z-]+\.)?(?:{makers})\.([a-z].*?)(?:-v[0-9]+(?::[0-9a-z]+)*)?$"))
        .expect("the pattern is a constant")
});

static COMPACT_DATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-(20[0-9]{2})([0-9]{2})([0-9]{2})$").expect("the pattern is a constant"));

static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|[-@]00[0-9]|[-@](?:latest|default)|\[1m\]|:(?:online|nitro|floor|beta|thinking))$")
        .expect("the pattern is a constant")
});

/// The price list's id for a provider.
pub(super) fn provider_id(list: &PriceList, name: &str) -> Option<String> {
    if let Some((_, id)) = PROVIDER_WORDS.iter().find(|(word, _)| name.contains(word)) {
        return Some((*id).to_owned());
    }
    let find = |name| Some(list.provider(name)?.id.clone());
    find(name).or_else(|| find(name.split_once('.')?.0))
}

pub(super) fn is_self_hosted(provider_or_model: &str) -> bool {
    SELF_HOSTED.iter().any(|host| provider_or_model.trim_start_matches("hosted_").starts_with(host))
}

/// The local model server that an endpoint's port or name stands for.
pub(super) fn local_server(endpoint: &str) -> Option<&'static str> {
    let address = endpoint.split('/').next()?;
    let port = address.rsplit_once(':').map(|(_, port)| port);
    let by_port =
        LOCAL_SERVER_PORTS.iter().find(|(known, _)| Some(*known) == port).map(|(_, server)| *server);
    by_port.or_else(|| SELF_HOSTED.iter().copied().find(|server| address.starts_with(server)))
}

pub(super) fn has_open_weights(model: &str) -> bool {
    OPEN_WEIGHTS.iter().any(|word| model.contains(word))
}

pub(super) fn is_bedrock_id(model: &str) -> bool {
    BEDROCK_ID.is_match(last_part(model))
}

/// The provider that a name such as `groq/llama-3.3-70b` or `eu.anthropic.claude-…` was sent to.
pub(super) fn provider_in_model(list: &PriceList, model: &str) -> Option<String> {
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
    // Gateways write `gpt-5.2-20251211` for `gpt-5.2-2025-12-11`, which may have a price of its own.
    let dashed = COMPACT_DATE.replace(last_part(model), "-$1-$2-$3");
    if dashed != last_part(model) {
        let after_exact =
            spellings.iter().position(|spelling| spelling == last_part(model)).map_or(1, |at| at + 1);
        spellings.insert(after_exact, dashed.into_owned());
    }
    spellings.dedup();
    spellings
}

fn last_part(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}
