//! Finds the prices that a model's name stands for.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::civil::Date;

use super::list::{PriceList, Provider};
use super::listed::ListedModel;
use super::{configured, names};
use crate::config::{ConfigError, DatedAlias, Discount, ModelPrice, PriceConfig};
use crate::models::Family;

/// Other hosts serve these two APIs, so as a provider's name they say little.
const API_FLAVOURS: [&str; 2] = ["openai", "anthropic"];
/// These charge what the maker of a closed model does.
const CLOUDS: [&str; 3] = ["aws", "azure", "google"];
const GEMINI_CONTEXT_WINDOW: u64 = 1_048_576;

pub(crate) const BUILT_IN_LIST: &str = include_str!("../../data/prices.json");

static BUILT_IN: LazyLock<PriceList> =
    LazyLock::new(|| PriceList::parse(BUILT_IN_LIST).expect("the tests read the built-in list"));

#[derive(Debug)]
pub(crate) struct Catalog {
    loaded_list: Option<PriceList>,
    /// In order of date. The last that has begun wins.
    aliases: Vec<DatedAlias>,
    configured: Vec<ModelPrice>,
    discounts: Vec<Discount>,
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
    pub(super) discounts: Vec<&'a Discount>,
    pub(super) listed: Option<ListedModel<'a>>,
    /// Sent to one of Bedrock's regions, but priced by its maker's entry.
    pub(super) lacks_regional_surcharge: bool,
    /// The list's price is that of one host, and the call may have gone to another.
    pub(super) is_host_assumed: bool,
}

/// The names by which a call's price is looked up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModelNames<'c> {
    pub provider: Option<&'c str>,
    pub endpoint: Option<&'c str>,
    pub model: Option<&'c str>,
    pub request_model: Option<&'c str>,
}

/// Who served a call.
struct Host {
    /// The price list's id.
    id: Option<String>,
    /// It is more than a guess from the API's flavour or the model's name.
    is_known: bool,
}

impl Model<'_> {
    pub(crate) fn is_priced(&self) -> bool {
        self.listed.is_some() || !self.configured.is_empty()
    }
}

impl Catalog {
    pub(crate) fn new(config: &PriceConfig, list_json: Option<&str>) -> Result<Self, ConfigError> {
        let loaded_list = list_json.map(PriceList::parse);
        let mut catalog = Self {
            loaded_list: loaded_list
                .transpose()
                .map_err(|error| ConfigError::PriceList(error.to_string()))?,
            aliases: Vec::new(),
            configured: Vec::new(),
            discounts: Vec::new(),
        };
        let undated = config.aliases.iter().map(|(name, model)| (name, model, None));
        let dated = config.dated_aliases.iter().map(|alias| (&alias.name, &alias.model, alias.since));
        for (name, model, since) in undated.chain(dated) {
            catalog.aliases.push(DatedAlias { name: fold(name), model: fold(model), since });
        }
        catalog.aliases.sort_by_key(|alias| alias.since);
        for price in &config.models {
            let provider = price.provider.as_deref().map(|name| catalog.provider_id(name));
            catalog.configured.push(ModelPrice { name: fold(&price.name), provider, ..price.clone() });
        }
        for discount in &config.discounts {
            let provider = discount.provider.as_deref().map(|name| catalog.provider_id(name));
            let model = discount.model.as_deref().map(fold);
            catalog.discounts.push(Discount { provider, model, ..discount.clone() });
        }
        configured::validate(&catalog.configured)?;
        configured::validate_discounts(&catalog.discounts)?;
        for DatedAlias { name, model, since } in &catalog.aliases {
            let names = ModelNames { model: Some(name), ..ModelNames::default() };
            let is_configured = catalog.configured.iter().any(|price| price.name == *model);
            if !is_configured && !catalog.resolve_on(names, since.unwrap_or(Date::MIN)).is_priced() {
                return Err(ConfigError::UnpricedAlias { alias: name.clone(), target: model.clone() });
            }
        }
        Ok(catalog)
    }

    pub(super) fn lists_provider(&self, name: &str) -> bool {
        self.list().provider(&self.provider_id(name)).is_some()
    }

    fn provider_id(&self, name: &str) -> String {
        names::provider_id(self.list(), &fold(name)).unwrap_or_else(|| fold(name))
    }

    /// The days on which a name may begin to stand for another model, after the first day of all.
    pub(crate) fn alias_days(&self) -> BTreeSet<Date> {
        self.aliases.iter().filter_map(|alias| alias.since).chain([Date::MIN]).collect()
    }

    /// How many aliases have begun. Names resolve alike on days with the same number.
    pub(super) fn aliases_begun(&self, day: Date) -> usize {
        self.aliases.partition_point(|alias| alias.since <= Some(day))
    }

    fn list(&self) -> &PriceList {
        self.loaded_list.as_ref().unwrap_or_else(|| &BUILT_IN)
    }

    /// With the latest aliases.
    pub(crate) fn resolve(&self, names: ModelNames) -> Model<'_> {
        self.resolve_on(names, Date::MAX)
    }

    /// The response's name decides if it has a price, else the request's.
    pub(crate) fn resolve_on(&self, names: ModelNames, day: Date) -> Model<'_> {
        let provider = names.provider.map(fold).filter(|name| !name.is_empty());
        let endpoint = names.endpoint.map(fold);
        let resolve_name =
            |name: &str| self.resolve_name(provider.as_deref(), endpoint.as_deref(), name, day);
        let mut model_names: Vec<String> =
            names.model.into_iter().chain(names.request_model).map(fold).collect();
        // Only the request tells Bedrock's regional endpoints from the global one.
        if let [response, request] = &model_names[..]
            && names::is_bedrock_id(request)
            && request.contains(response.as_str())
        {
            model_names.reverse();
        }
        let mut models = model_names.iter().map(|name| resolve_name(name));
        let first = models.next().unwrap_or_else(|| resolve_name(""));
        if first.is_priced() { first } else { models.find(Model::is_priced).unwrap_or(first) }
    }

    fn resolve_name(&self, stated: Option<&str>, endpoint: Option<&str>, name: &str, day: Date) -> Model<'_> {
        let begun = &self.aliases[..self.aliases_begun(day)];
        let alias = names::spellings(name)
            .iter()
            .find_map(|spelling| begun.iter().rfind(|alias| alias.name == *spelling));
        let name = alias.map_or(name, |alias| &alias.model);
        let (spellings, family) = (names::spellings(name), Family::of(name));
        let is_open = names::has_open_weights(name);
        let could_run_locally =
            is_open || !matches!(family, Family::Claude(..) | Family::Gpt(_) | Family::Gemini(_));
        let local_server = endpoint.and_then(names::local_server).filter(|_| could_run_locally);
        let is_self_hosted = local_server.is_some()
            || stated.is_some_and(names::is_self_hosted)
            || names::is_self_hosted(name);
        let host = match is_self_hosted {
            true => Host { id: None, is_known: false },
            false => self.host(stated, endpoint, name),
        };
        let listed =
            (!is_self_hosted || alias.is_some()).then(|| self.find_listed(host.id.as_deref(), &spellings));
        let listed = listed.flatten();
        let is_hosts_own = listed.is_some_and(|listed| Some(listed.provider) == host.id.as_deref());
        let is_reseller = host.is_known && !host.id.as_deref().is_some_and(|id| CLOUDS.contains(&id));
        let is_host_assumed =
            if is_open { !(host.is_known && is_hosts_own) } else { is_reseller && !is_hosts_own };
        let provider = (host.id.or(local_server.map(str::to_owned)))
            .or_else(|| listed.filter(|_| !is_self_hosted).map(|listed| listed.provider.to_owned()))
            .or(stated.map(str::to_owned));
        let listed_id = listed.map(|listed| listed.entry.id.to_lowercase());
        let configured =
            self.find_configured(spellings.iter().chain(&listed_id), [provider.as_deref(), stated]);
        let fits = |discount: &&Discount| {
            let mut model_names = spellings.iter().chain(&listed_id).chain(alias.map(|alias| &alias.name));
            discount.model.as_ref().is_none_or(|model| model_names.any(|name| name == model))
                && (discount.provider.is_none() || discount.provider == provider)
        };
        Model {
            discounts: self.discounts.iter().filter(fits).collect(),
            context_window: (configured.iter().find_map(|price| price.context_window))
                .or_else(|| self.list().context_window(listed?.entry))
                .or(matches!(family, Family::Gemini((2.., _))).then_some(GEMINI_CONTEXT_WINDOW)),
            lacks_regional_surcharge: names::is_bedrock_id(name)
                && !name.contains("global.")
                && listed.is_some_and(|listed| listed.provider != "aws"),
            is_host_assumed: is_host_assumed && alias.is_none(),
            identity: listed_id.or_else(|| spellings.last().cloned()).unwrap_or_default(),
            provider,
            family,
            configured,
            listed,
        }
    }

    /// The address that the request went to says more than the name that a library gave its API.
    fn host(&self, stated: Option<&str>, endpoint: Option<&str>, name: &str) -> Host {
        if let Some(provider) = endpoint.and_then(|endpoint| self.list().provider_at(endpoint)) {
            return Host { id: Some(provider.id.clone()), is_known: true };
        }
        let is_flavour = |id: &String| API_FLAVOURS.contains(&id.as_str());
        match stated.and_then(|stated| names::provider_id(self.list(), stated)) {
            Some(id) if !is_flavour(&id) => Host { id: Some(id), is_known: true },
            flavour => {
                let in_name = names::provider_in_model(self.list(), name);
                let is_known = endpoint.is_none() && in_name.as_ref().is_some_and(|id| !is_flavour(id));
                Host { id: in_name.or(flavour), is_known }
            }
        }
    }

    /// The host's own price, else the maker's.
    fn find_listed(&self, host: Option<&str>, spellings: &[String]) -> Option<ListedModel<'_>> {
        let list = self.list();
        let under = |provider: Option<_>, spelling: &str| {
            let provider: &Provider = provider?;
            Some(ListedModel { provider: &provider.id, entry: list.entry(provider, spelling)? })
        };
        let at = |id: &str| spellings.iter().find_map(|spelling| under(list.provider(id), spelling));
        let at_maker = || spellings.iter().find_map(|spelling| under(list.maker_of(spelling), spelling));
        // The list can't tell the maker from names such as `text-embedding-3-small`.
        host.and_then(at).or_else(at_maker).or_else(|| at("openai"))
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
