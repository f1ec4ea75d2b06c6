//! Finds the prices that a model's name stands for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use genai_prices::Calculator;

use super::listed::ListedModel;
use super::{configured, names};
use crate::config::{ConfigError, ModelPrice, PriceConfig};
use crate::models::Family;

/// Other hosts serve these two APIs, so as a provider's name they say little.
const API_FLAVOURS: [&str; 2] = ["openai", "anthropic"];
const GEMINI_CONTEXT_WINDOW: u64 = 1_048_576;

pub(crate) const BUILT_IN_LIST: &str = include_str!("../../data/prices.json");

static BUILT_IN: LazyLock<Calculator> =
    LazyLock::new(|| Calculator::from_json(BUILT_IN_LIST).expect("the tests read the built-in list"));

#[derive(Debug)]
pub(crate) struct Catalog {
    loaded_list: Option<Calculator>,
    aliases: BTreeMap<String, String>,
    configured: Vec<ModelPrice>,
}

/// What is known of the model behind a call.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Model<'a> {
    pub(crate) provider: Option<String>,
    pub(crate) family: Family,
    /// The same for every spelling of one model.
    pub(crate) identity: String,
    pub(crate) context_window: Option<u64>,
    pub(super) configured: Vec<&'a ModelPrice>,
    pub(super) listed: Option<ListedModel>,
    /// Sent to one of Bedrock's regions, but priced by its maker's entry.
    pub(super) lacks_regional_surcharge: bool,
}

impl Model<'_> {
    /// Under every provider, since one may fall back on another's.
    pub(crate) fn list_entry<'e, T>(&self, by_model_id: &'e foldhash::HashMap<String, T>) -> Option<&'e T> {
        by_model_id.get(&self.listed.as_ref()?.id)
    }

    pub(crate) fn is_priced(&self) -> bool {
        self.listed.is_some() || !self.configured.is_empty()
    }
}

impl Catalog {
    pub(crate) fn new(config: &PriceConfig, list_json: Option<&str>) -> Result<Self, ConfigError> {
        let loaded_list = list_json.map(|json| Calculator::from_json(json.trim_start_matches('\u{feff}')));
        let mut catalog = Self {
            loaded_list: loaded_list
                .transpose()
                .map_err(|error| ConfigError::PriceList(error.to_string()))?,
            aliases: config.aliases.iter().map(|(alias, target)| (fold(alias), fold(target))).collect(),
            configured: Vec::new(),
        };
        for price in &config.models {
            let provider = price.provider.as_deref().map(fold);
            let provider = provider.map(|name| names::provider_id(catalog.list(), &name).unwrap_or(name));
            catalog.configured.push(ModelPrice { name: fold(&price.name), provider, ..price.clone() });
        }
        configured::validate(&catalog.configured)?;
        for (alias, target) in &config.aliases {
            let is_configured = catalog.configured.iter().any(|price| price.name == fold(target));
            if !is_configured && !catalog.resolve(None, Some(alias), None).is_priced() {
                return Err(ConfigError::UnpricedAlias { alias: alias.clone(), target: target.clone() });
            }
        }
        Ok(catalog)
    }

    pub(super) fn list(&self) -> &Calculator {
        self.loaded_list.as_ref().unwrap_or_else(|| &BUILT_IN)
    }

    /// The response's name decides if it has a price, else the request's.
    pub(crate) fn resolve(
        &self,
        provider: Option<&str>,
        response: Option<&str>,
        request: Option<&str>,
    ) -> Model<'_> {
        let provider = provider.map(fold).filter(|name| !name.is_empty());
        let mut model_names: Vec<String> = response.into_iter().chain(request).map(fold).collect();
        // Only the request tells Bedrock's regional endpoints from the global one.
        if let [response, request] = &model_names[..]
            && names::is_bedrock_id(request)
            && request.contains(response.as_str())
        {
            model_names.reverse();
        }
        let mut models = model_names.iter().map(|name| self.resolve_name(provider.as_deref(), name));
        let first = models.next().unwrap_or_else(|| self.resolve_name(provider.as_deref(), ""));
        if first.is_priced() { first } else { models.find(Model::is_priced).unwrap_or(first) }
    }

    fn resolve_name(&self, stated: Option<&str>, name: &str) -> Model<'_> {
        let alias = names::spellings(name).iter().find_map(|spelling| self.aliases.get(spelling));
        let name = alias.map_or(name, String::as_str);
        let spellings = names::spellings(name);
        let is_self_hosted = stated.is_some_and(names::is_self_hosted) || names::is_self_hosted(name);
        let host = if is_self_hosted { None } else { self.host(stated, name) };
        let listed =
            (!is_self_hosted || alias.is_some()).then(|| self.find_listed(host.as_deref(), &spellings));
        let listed = listed.flatten();
        let provider = host
            .or_else(|| listed.as_ref().filter(|_| !is_self_hosted).map(|listed| listed.provider.clone()))
            .or(stated.map(str::to_owned));
        let all_names = spellings.iter().chain(listed.as_ref().map(|listed| &listed.id));
        let configured = self.find_configured(all_names, [provider.as_deref(), stated]);
        let family = Family::of(name);
        let plainest = spellings.last().cloned().unwrap_or_default();
        Model {
            context_window: (configured.iter().find_map(|price| price.context_window))
                .or_else(|| listed.as_ref()?.context_window(self.list()))
                .or(matches!(family, Family::Gemini((2.., _))).then_some(GEMINI_CONTEXT_WINDOW)),
            lacks_regional_surcharge: names::is_bedrock_id(name)
                && !name.contains("global.")
                && listed.as_ref().is_some_and(|listed| listed.provider != "aws"),
            identity: listed.as_ref().map_or(plainest, |listed| listed.id.clone()),
            provider,
            family,
            configured,
            listed,
        }
    }

    fn host(&self, stated: Option<&str>, name: &str) -> Option<String> {
        match stated.and_then(|stated| names::provider_id(self.list(), stated)) {
            Some(host) if !API_FLAVOURS.contains(&host.as_str()) => Some(host),
            flavour => names::provider_in_model(self.list(), name).or(flavour),
        }
    }

    /// The host's own price, else the maker's.
    fn find_listed(&self, host: Option<&str>, spellings: &[String]) -> Option<ListedModel> {
        let find = |provider| {
            spellings.iter().find_map(|spelling| ListedModel::find(self.list(), provider, spelling))
        };
        // The list can't tell the maker from names such as `text-embedding-3-small`.
        host.and_then(|host| find(Some(host))).or_else(|| find(None)).or_else(|| find(Some("openai")))
    }

    fn find_configured<'n>(
        &self,
        model_names: impl Iterator<Item = &'n String>,
        providers: [Option<&str>; 2],
    ) -> Vec<&ModelPrice> {
        let for_provider =
            |price: &&ModelPrice| price.provider.is_none() || providers.contains(&price.provider.as_deref());
        model_names
            .map(|name| {
                self.configured.iter().filter(|price| price.name == *name).filter(for_provider).collect()
            })
            .find(|prices: &Vec<_>| !prices.is_empty())
            .unwrap_or_default()
    }
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}
