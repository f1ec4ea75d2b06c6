//! A what-if's changes, in an address and in a form.

use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult};
use spanledger_query::what_if::Changes;

use crate::evals::parts::block;
use crate::forms::{self, Fields, button, options, shown};
use crate::{Link, Page};

const NAMES: [&str; 8] = [
    "model",
    "cache_lifetime",
    "fix_cache_misses",
    "max_tool_result_tokens",
    "without_tools",
    "compact_at_tokens",
    "summary_tokens",
    "service_tier",
];

fn fields(page: &Page) -> Fields {
    Fields::of(NAMES.into_iter().filter_map(|name| Some((name, page.parameter(name)?.to_owned()))))
}

pub(crate) fn of_address(page: &Page) -> ApiResult<Changes> {
    let fields = fields(page);
    let tools = fields.text("without_tools").split(',').map(str::trim).filter(|name| !name.is_empty());
    let tokens = |name| {
        let mistake = |_| ApiError::bad_request("Give each size in tokens as a whole number, such as 5000.");
        fields
            .optional(name)
            .map(|text| text.replace([',', ' ', '_'], "").parse().map_err(mistake))
            .transpose()
    };
    Ok(Changes {
        model: fields.optional("model"),
        cache_lifetime: fields.choice("cache_lifetime")?,
        fix_cache_misses: fields.parsed("fix_cache_misses")?.unwrap_or_default(),
        max_tool_result_tokens: tokens("max_tool_result_tokens")?,
        without_tools: tools.map(str::to_owned).collect(),
        compact_at_tokens: tokens("compact_at_tokens")?,
        summary_tokens: tokens("summary_tokens")?,
        service_tier: fields.choice("service_tier")?,
    })
}

pub(crate) fn with_changes(link: Link, changes: &Changes) -> Link {
    let values = [
        shown(changes.model.as_ref()),
        shown(changes.cache_lifetime),
        shown(changes.fix_cache_misses.then_some(true)),
        shown(changes.max_tool_result_tokens),
        changes.without_tools.join(","),
        shown(changes.compact_at_tokens),
        shown(changes.summary_tokens),
        shown(changes.service_tier),
    ];
    NAMES.into_iter().zip(values).fold(link, |link, (name, value)| link.with(name, value))
}

pub(crate) fn form(page: &Page) -> AnyView {
    let (fields, here) = (fields(page), page.here().without_all(&NAMES).without("offset"));
    let lifetimes = options(&[("", "As it was"), ("5m", "5 minutes"), ("1h", "1 hour")]);
    let tiers = options(&[("", "As it was"), ("batch", "Batch"), ("flex", "Flex"), ("standard", "Standard")]);
    let inputs = vec![
        fields.input("Another model", "model", "claude-haiku-4-5"),
        fields.select("Cache lifetime", "cache_lifetime", lifetimes),
        fields.input("Cap on tool results", "max_tool_result_tokens", "Tokens"),
        fields.input("Without the tools", "without_tools", "search, mcp__github*"),
        fields.input("Compact at", "compact_at_tokens", "Tokens"),
        fields.select("Tier", "service_tier", tiers),
    ];
    let actions = vec![
        fields
            .checkbox("Fix the cache misses: breakpoints, no clock, a steady tool order", "fix_cache_misses"),
        fields.hidden("summary_tokens"),
        button("button primary push", "", "Simulate"),
    ];
    forms::get("changes stack", &here, vec![block("change-fields", inputs), block("row wrap", actions)])
}
