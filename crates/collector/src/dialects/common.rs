//! What OpenTelemetry's general conventions say about any span: its failure, its MCP server, and whose it is.

use spanledger_model::{Context, RawSource, SpanKind, Traffic};

use super::labels::is_label_value;
use super::reading::{Reading, fill};
use super::shared::{AttributeIndex, Counts, Json, json_text, label, snake_case};

const STATUS_OK: i32 = 1;
const STATUS_ERROR: i32 = 2;
pub(super) const SERVER_SPAN: i32 = 2;
const MAX_TAGS: usize = 64;
/// LangChain tags each step with its place in the chain.
const FRAMEWORK_TAGS: [&str; 6] =
    ["seq:step:", "graph:step:", "map:key:", "langsmith:", "retry:attempt:", "branch:"];

const SESSION_KEYS: &[&str] = &["session.id", "session_id", "sessionId"];
const USER_KEYS: &[&str] = &["user.id", "enduser.id", "user_id", "userId", "enduser.pseudo.id"];
const ENVIRONMENT_KEYS: &[&str] = &["deployment.environment.name", "deployment.environment"];
const EVAL_RUN_KEYS: &[&str] = &[Traffic::RUN_ATTRIBUTE, "langfuse.experiment.id"];

/// The resource attributes that name a project, in order of precedence.
pub fn project_of(source: &RawSource) -> Option<&str> {
    ["spanledger.project", "openinference.project.name"].iter().find_map(|wanted| {
        let (_, value) = source.resource.iter().rfind(|(key, _)| key == wanted)?;
        value.as_str().filter(|name| !name.trim().is_empty())
    })
}

pub(crate) fn context_of_resource(source: &RawSource) -> Context {
    let resource = AttributeIndex::new(&source.resource);
    let service = resource.label(&["service.name"]);
    // Gemini CLI gives the version of Node.js as its own.
    let is_of_node = |version: &String| service.as_deref() == Some("gemini-cli") && version.starts_with('v');
    Context {
        release: resource
            .label(&["service.version", "langfuse.release"])
            .filter(|version| !is_of_node(version)),
        service,
        environment: resource.label(ENVIRONMENT_KEYS).or_else(|| resource.label(&["langfuse.environment"])),
        session_id: resource.label(SESSION_KEYS),
        user_id: resource.label(USER_KEYS),
        traffic: traffic_of(&resource),
        ..Context::default()
    }
}

fn traffic_of(attributes: &AttributeIndex) -> Traffic {
    if attributes.label(EVAL_RUN_KEYS).is_some() { Traffic::Eval } else { Traffic::Live }
}

pub(super) fn read_failure(reading: &mut Reading) {
    let (raw, attributes) = (reading.raw, &reading.attributes);
    let error_type = attributes.label(&["error.type"]);
    let is_error = raw.status_code == STATUS_ERROR
        || error_type.as_deref().is_some_and(|name| raw.status_code != STATUS_OK || name == "tool_error");
    let status_keys = ["http.response.status_code", "http.status_code", "error.type", "error.code"];
    let http_status = status_keys.iter().find_map(|key| error_status(attributes.number(&[key])?));
    // A model span may show a refused request by its HTTP status alone.
    let was_refused = http_status.is_some() && reading.is_model() && raw.status_code != STATUS_OK;
    if !is_error && !was_refused {
        return;
    }
    let exception = raw.events.iter().rfind(|event| event.name == "exception");
    let exception = exception.map(|event| AttributeIndex::new(&event.attributes));
    let status_message =
        Some(raw.status_message.as_str()).filter(|text| !text.is_empty() && raw.log_body.is_none());
    let text = status_message
        .or_else(|| exception.as_ref()?.str("exception.message"))
        .or_else(|| attributes.str("error.message"))
        .unwrap_or_default();
    let error_type = error_type.or_else(|| exception?.label(&["exception.type"]));
    reading.fail(text);
    if let Some(failure) = &mut reading.span.failure {
        failure.error_type = error_type;
        failure.http_status = http_status.or_else(|| status_in(text));
    }
}

pub(super) fn error_status(number: f64) -> Option<u16> {
    (400.0..600.0).contains(&number).then_some(number as u16)
}

/// Provider SDKs begin their messages with the status: `429 …` or `Error code: 429 - …`.
fn status_in(message: &str) -> Option<u16> {
    let rest = message.split_once("Error code: ").map_or(message, |(_, rest)| rest);
    error_status(rest.split(' ').next()?.parse::<u16>().ok()?.into())
}

/// Runs before the dialects, since these keys are the app's plainest word on whose span it is.
pub(super) fn read_identity(reading: &mut Reading) {
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    context.session_id = attributes.label(SESSION_KEYS);
    context.user_id = attributes.label(USER_KEYS);
    context.release = attributes.label(&["service.version"]);
    context.environment = attributes.label(ENVIRONMENT_KEYS);
    context.traffic = traffic_of(attributes);
    let resends =
        attributes.number(&["http.request.resend_count", "http.resend_count"]).and_then(Counts::valid);
    reading.facts.resend_count =
        resends.and_then(|count| u32::try_from(count).ok()).filter(|count| *count > 0);
    reading.read_metadata("metadata.");
    reading.read_metadata_object("metadata");
}

/// Runs after the dialects, with the metadata that they gathered.
pub(super) fn read_the_rest(reading: &mut Reading) {
    for (key, value) in reading.metadata.iter().filter(|(_, value)| is_label_value(value)) {
        reading.span.attributes.push((format!("metadata.{key}"), value.to_string()));
    }
    read_tags(reading);
    let metadata: Vec<(String, &str)> =
        reading.metadata.iter().map(|(key, value)| (snake_case(key), &**value)).collect();
    let named = |names: &[&str]| {
        names.iter().find_map(|name| {
            metadata.iter().filter(|(key, _)| key == name).find_map(|(_, value)| label(value))
        })
    };
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    fill(&mut context.session_id, named(&["session_id", "langfuse_session_id"]));
    fill(&mut context.session_id, attributes.label(&["gen_ai.conversation.id", "conversation.id"]));
    fill(&mut context.session_id, named(&["conversation_id", "thread_id", "chat_id", "session"]));
    fill(&mut context.user_id, named(&["user_id", "langfuse_user_id", "user"]));
    fill(&mut context.agent, named(&["lc_agent_name"]));
    if reading.span.kind == SpanKind::Agent {
        let name = &reading.span.name;
        fill(&mut context.agent, label(name.strip_prefix("invoke_agent ").unwrap_or(name)));
    }
    if reading.span.kind == SpanKind::Tool {
        fill(&mut reading.tool.call_id, named(&["lc_tool_call_id", "tool_call_id"]));
        let server = mcp_server(reading);
        fill(&mut reading.tool.mcp_server, server);
    }
}

/// A list, a list in JSON, or words between commas, under any key that ends in `tags`.
fn read_tags(reading: &mut Reading) {
    let tags = &mut reading.span.tags;
    for (_, value) in reading.raw.attributes.iter().filter(|(key, _)| key == "tags" || key.ends_with(".tags"))
    {
        let Some(text) = json_text(value) else { continue };
        match Json::container(&text) {
            Some(list) => tags.extend(list.items().filter_map(|tag| label(&tag.string()?))),
            None => tags.extend(text.split(',').filter_map(|tag| label(tag.trim()))),
        }
    }
    tags.retain(|tag| !FRAMEWORK_TAGS.iter().any(|prefix| tag.starts_with(prefix)));
    tags.sort_unstable();
    tags.dedup();
    tags.truncate(MAX_TAGS);
}

fn mcp_server(reading: &Reading) -> Option<String> {
    let attributes = &reading.attributes;
    let named = attributes.label(&["mcp.server.name", "mcp.server_name", "mcp_server_name", "mcp.server"]);
    if named.is_some() || !attributes.has_family("mcp") {
        return named;
    }
    match reading.raw.kind {
        SERVER_SPAN => context_of_resource(&reading.raw.source).service,
        _ => attributes.label(&["peer.service", "service.peer.name", "server.address"]),
    }
}
