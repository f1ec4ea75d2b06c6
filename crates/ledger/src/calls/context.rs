//! What calls and events take from the spans above them. The nearest span wins.

use std::collections::BTreeMap;
use std::rc::Rc;

use spanledger_model::{Context, Event, Origin, Span, SpanKind};

use super::FoundEvent;
use super::forest::{Forest, Node};
use super::merge::fill_context;
use super::requests::ProviderRequest;

/// Bounds the work on a deep chain in which every span adds keys of its own.
const MAX_INHERITED_ATTRIBUTES: usize = 256;

#[derive(Clone, Default)]
struct Inherited<'a> {
    context: Context,
    attributes: BTreeMap<&'a str, &'a str>,
}

pub(super) struct Inheritance<'a> {
    forest: &'a Forest<'a>,
    /// What each span with a request below it hands down, its own values included.
    handed_down: Vec<Option<Rc<Inherited<'a>>>>,
    agents: Vec<Option<Node>>,
    agent_namers: Vec<Option<Node>>,
}

impl<'a> Inheritance<'a> {
    pub fn new(forest: &'a Forest<'a>, requests: &[ProviderRequest]) -> Self {
        let mut is_request = vec![false; forest.nodes().len()];
        for node in requests.iter().flat_map(|request| &request.spans) {
            is_request[*node] = true;
        }
        let has_heirs = forest.any_below(|node| is_request[node]);
        let mut handed_down: Vec<Option<Rc<Inherited>>> = vec![None; forest.nodes().len()];
        for node in forest.top_down().filter(|node| has_heirs[*node]) {
            let mut inherited =
                forest.parent(node).and_then(|parent| handed_down[parent].clone()).unwrap_or_default();
            let mut context = forest[node].context.clone();
            fill_context(&mut context, &inherited.context);
            if context != inherited.context {
                Rc::make_mut(&mut inherited).context = context;
            }
            for (key, value) in &forest[node].attributes {
                let known = inherited.attributes.get(key.as_str());
                let has_room = known.is_some() || inherited.attributes.len() < MAX_INHERITED_ATTRIBUTES;
                if has_room && known != Some(&value.as_str()) {
                    Rc::make_mut(&mut inherited).attributes.insert(key, value);
                }
            }
            handed_down[node] = Some(inherited);
        }
        Self {
            forest,
            handed_down,
            agents: forest.nearest_above(|node| forest[node].kind == SpanKind::Agent),
            agent_namers: forest.nearest_above(|node| forest[node].context.agent.is_some()),
        }
    }

    /// What is handed down to those of `nodes` whose parent is not one of them.
    fn above(&self, nodes: &[Node]) -> impl Iterator<Item = &Inherited<'a>> {
        let mut members = nodes.to_vec();
        members.sort_unstable();
        let parents = nodes.iter().filter_map(|node| self.forest.parent(*node));
        parents
            .filter(move |parent| members.binary_search(parent).is_err())
            .filter_map(|parent| self.handed_down[parent].as_deref())
    }

    /// A trace lies in one session, whatever its spans say.
    pub fn context(&self, nodes: &[Node], trace: &Context) -> Context {
        let mut context = Context { session_id: trace.session_id.clone(), ..Context::default() };
        for node in nodes {
            fill_context(&mut context, &self.forest[*node].context);
        }
        for inherited in self.above(nodes) {
            fill_context(&mut context, &inherited.context);
        }
        // The trace's agent and prompt may be those of another branch.
        let shared = Context { agent: None, prompt_name: None, prompt_version: None, ..trace.clone() };
        fill_context(&mut context, &shared);
        context
    }

    /// Sorted by key.
    pub fn attributes(&self, nodes: &[Node]) -> Vec<(String, String)> {
        let own = nodes.iter().flat_map(|node| &self.forest[*node].attributes);
        let mut attributes: Vec<(&str, &str)> =
            own.map(|(key, value)| (key.as_str(), value.as_str())).collect();
        attributes.extend(
            self.above(nodes).flat_map(|above| above.attributes.iter().map(|(key, value)| (*key, *value))),
        );
        attributes.sort_by_key(|(key, _)| *key);
        attributes.dedup_by_key(|(key, _)| *key);
        attributes.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// The nearest agent span above it.
    pub fn agent(&self, node: Node) -> Option<&Span> {
        self.agents[node].map(|agent| &self.forest[agent])
    }

    /// Completes an event with its trace, its spans and its agent.
    pub fn place(&self, FoundEvent { nodes, event }: FoundEvent) -> Event {
        let main = nodes[0];
        let spans =
            nodes.iter().map(|node| &self.forest[*node]).filter(|span| span.origin != Origin::LogDetail);
        let mut namers = [main].into_iter().chain(self.agent_namers[main]);
        Event {
            trace_id: self.forest[main].trace_id,
            span_ids: spans.map(|span| span.span_id).collect(),
            agent: namers.find_map(|node| self.forest[node].context.agent.clone()),
            agent_span_id: self.agent(main).map(|agent| agent.span_id),
            ..event
        }
    }
}
