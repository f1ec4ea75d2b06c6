//! Where a request went. A provider's name may stand only for the flavour of its API.

use super::reading::Reading;
use super::shared::label;

const URL_KEYS: &[&str] =
    &["gen_ai.openai.api_base", "gen_ai.request.base_url", "openai.api_base", "url.full", "http.url"];
/// The price list tells some hosts' services apart by this many parts of the path.
const MAX_PATH_PARTS: usize = 5;
const HOSTS_WITH_SERVICES: [&str; 3] = ["cloudflare.com", "databricks", "huggingface.co"];

/// A host, with its port unless that is the default, and with a path only where the price depends on it.
pub(super) fn of(reading: &Reading) -> Option<String> {
    let attributes = &reading.attributes;
    let url = URL_KEYS.iter().find_map(|key| attributes.str(key)).or(reading.settings.base_url.as_deref());
    let address = attributes.str("server.address").or(attributes.str("net.peer.name"));
    let stated = url.filter(|url| url.contains("://")).or(address)?.to_lowercase();
    let rest = stated.split_once("://").map_or(&*stated, |(_, rest)| rest).split(['?', '#']).next()?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let mut endpoint = authority.rsplit('@').next()?.to_owned();
    let port = attributes.label(&["server.port", "net.peer.port"]);
    if let Some(port) = port.filter(|_| !stated.contains("://") && endpoint.matches(':').count() != 1) {
        endpoint = format!("{endpoint}:{port}");
    }
    let mut endpoint = endpoint.trim_end_matches(":443").to_owned();
    if HOSTS_WITH_SERVICES.iter().any(|host| endpoint.contains(host)) {
        for part in path.split('/').filter(|part| !part.is_empty()).take(MAX_PATH_PARTS) {
            endpoint = format!("{endpoint}/{part}");
        }
    }
    label(&endpoint)
}
