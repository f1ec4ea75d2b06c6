//! Merges descriptions of one request of which neither lies beneath the other.

use std::hash::Hash;
use std::time::Duration;

use spanledger_model::{BlockKind, Call, Coverage, TextRef, Timestamp};

use super::{Merger, ProviderRequest};
use crate::calls::forest::Node;
use crate::calls::merge::has_tokens;
use crate::calls::pairing::{Candidate, pair};

const MAX_SAME_RESPONSE_GAP: Duration = Duration::from_secs(1);
/// A coding agent logs a request's usage a moment after its span has ended.
const MAX_LOG_DELAY: Duration = Duration::from_secs(1);
/// Local servers number their responses, as in `chatcmpl-123`, and use each number again.
const MIN_UNIQUE_ID_BYTES: usize = 8;
const MIN_RANDOM_ID_BYTES: usize = 20;
const MAX_SIBLINGS_SEARCHED: usize = 256;

impl<'a> Merger<'a> {
    pub(super) fn merge_duplicates(&mut self, nodes: &[Node]) {
        self.merge_by_response_id(nodes);
        self.merge_across_clocks(nodes);
        self.merge_by_usage(nodes);
        self.merge_logs_with_spans(nodes);
        self.merge_without_usage(nodes);
        self.merge_within_agent_sessions(nodes);
    }

    fn merge_by_response_id(&mut self, nodes: &[Node]) {
        let requests = self.distinct(nodes).into_iter().filter_map(|leader| self.get(leader));
        let mut answered: Vec<(&str, Timestamp, Timestamp, Node)> = Vec::new();
        for request in requests {
            // The outer spans of a long chain add no id that the inner ones lack.
            let spans = request.spans.iter().take(MAX_SIBLINGS_SEARCHED);
            let ids = spans.filter_map(|node| self.forest[*node].model.as_ref()?.response_id.as_deref());
            answered.extend(ids.map(|id| (id, request.extent.start, request.extent.end, request.first())));
        }
        answered.sort_unstable();
        let mut previous: Option<(&str, Timestamp, Node)> = None;
        for (id, start, mut end, node) in answered {
            if let Some((previous_id, previous_end, previous_node)) = previous
                && previous_id == id
                && start <= previous_end + MAX_SAME_RESPONSE_GAP
                && (is_unique(id) || self.may_have_same_usage(previous_node, node))
            {
                self.join(previous_node, node);
                end = end.max(previous_end);
            }
            previous = Some((id, end, node));
        }
    }

    fn may_have_same_usage(&self, first: Node, second: Node) -> bool {
        let counts = |node| {
            let usage = self.get(node)?.usage;
            has_tokens(usage).then_some(usage)
        };
        counts(first).zip(counts(second)).is_none_or(|(first, second)| {
            // A library that reports no cache use may have left the cache out of its input.
            let is_comparable = first.reports_cache() == second.reports_cache();
            first.output_tokens == second.output_tokens
                && (first.input_tokens == second.input_tokens || !is_comparable)
        })
    }

    /// An app and a gateway may use one instrumentation, so a service counts as a source here too. A short id needs a
    /// sign of a gateway, since one app may get it again from a server that was restarted.
    fn merge_across_clocks(&mut self, nodes: &[Node]) {
        let forest = self.forest;
        for by_service in [false, true] {
            let candidates = self.distinct(nodes).into_iter().filter_map(|id| {
                let request = self.get(id).filter(|request| has_tokens(request.usage))?;
                let key = (request.response_id?, request.usage.input_tokens, request.usage.output_tokens);
                let mut extent = request.extent.clone();
                if by_service {
                    let spans = request.spans.iter().take(MAX_SIBLINGS_SEARCHED);
                    let services =
                        spans.map(|node| forest[*node].context.service.as_deref().unwrap_or_default());
                    extent.sources = services.map(|service| (service, false)).collect();
                    extent.sources.sort_unstable();
                    extent.sources.dedup();
                }
                Some(Candidate { key, id, extent })
            });
            let pairs = pair(candidates.collect(), Call::MAX_CLOCK_SKEW, |first, second| {
                self.get(first).zip(self.get(second)).is_some_and(|(first, second)| {
                    let is_proven = first.response_id.is_some_and(is_random);
                    let is_alone = |request: &ProviderRequest| {
                        forest.parent(request.first()).is_none()
                            && forest.children(request.first()).is_empty()
                    };
                    let has_gateway = by_service || is_alone(first) || is_alone(second);
                    let is_likely = has_gateway && first.may_have_same_model(second);
                    is_proven || (is_likely && !self.are_distinct(first, second))
                })
            });
            for (first, second) in pairs {
                self.join(first, second);
            }
        }
    }

    /// A gateway may make up an id or a session, and a framework may word a prompt anew, so one difference proves little.
    fn are_distinct(&self, first: &ProviderRequest, second: &ProviderRequest) -> bool {
        fn differ<T: PartialEq>(first: Option<T>, second: Option<T>) -> bool {
            first.zip(second).is_some_and(|(first, second)| first != second)
        }
        let ids = differ(first.response_id, second.response_id);
        let sessions = differ(self.session_of(first), self.session_of(second));
        let prompts = differ(self.last_words(first), self.last_words(second));
        let is_one_trace = first.extent.trace == second.extent.trace;
        have_other_responses(first, second)
            || (ids && sessions)
            || (prompts && (ids || sessions || !is_one_trace))
    }

    fn session_of(&self, request: &ProviderRequest) -> Option<&'a str> {
        let forest = self.forest;
        let lineage = std::iter::successors(Some(request.first()), |node| forest.parent(*node));
        lineage.take(MAX_SIBLINGS_SEARCHED).find_map(|node| forest[node].context.session_id.as_deref())
    }

    /// The user's last text, where it is recorded whole.
    fn last_words(&self, request: &ProviderRequest) -> Option<TextRef> {
        let mut spans = request.spans.iter().take(MAX_SIBLINGS_SEARCHED).map(|node| &self.forest[*node]);
        let prompt = &spans.find(|span| !span.prompt.is_empty() && span.dropped_attributes == 0)?.prompt;
        let words = prompt.iter().rfind(|block| block.is_from_user() && block.kind == BlockKind::Text)?;
        prompt.iter().all(|block| !block.cut).then_some(words.text)
    }

    /// Failed attempts agree in having no usage, within one trace.
    fn merge_by_usage(&mut self, nodes: &[Node]) {
        let key = |request: &ProviderRequest| {
            let output = request.usage.output_tokens.unwrap_or(0);
            match has_tokens(request.usage) {
                true => Some((request.usage.input_tokens, output, None)),
                false => request.failed.then_some((None, 0, Some(request.extent.trace))),
            }
        };
        self.merge_pairs(nodes, Duration::ZERO, key, |_, _| true);
    }

    /// Gemini CLI's spans leave the thoughts out of the output, which its log records include.
    fn merge_logs_with_spans(&mut self, nodes: &[Node]) {
        let key = |request: &ProviderRequest| request.usage.input_tokens.filter(|input| *input > 0);
        self.merge_pairs(nodes, MAX_LOG_DELAY, key, |first, second| {
            let (log, span) = if first.extent.has_log() { (first, second) } else { (second, first) };
            let thoughts = log.usage.reasoning_tokens.unwrap_or(0);
            let spoken = log.usage.output_tokens.map(|output| output.saturating_sub(thoughts));
            log.extent.has_log()
                && !span.extent.has_log()
                && [log.usage.output_tokens, spoken].contains(&span.usage.output_tokens)
        });
    }

    /// With no usage to compare, it takes more: one trace, and one span's time within the other's.
    fn merge_without_usage(&mut self, nodes: &[Node]) {
        let lacks_usage = |request: &ProviderRequest| !request.failed && !has_tokens(request.usage);
        if !nodes.iter().filter_map(|node| self.get(*node)).any(lacks_usage) {
            return;
        }
        let key = |request: &ProviderRequest| (!request.failed).then_some(request.extent.trace);
        self.merge_pairs(nodes, Duration::ZERO, key, |first, second| {
            (lacks_usage(first) || lacks_usage(second))
                && first.model().is_some()
                && second.model().is_some()
                && (first.extent.contains(&second.extent) || second.extent.contains(&first.extent))
        });
    }

    /// By default Gemini CLI's spans have no usage, and its records of usage have no trace.
    fn merge_within_agent_sessions(&mut self, nodes: &[Node]) {
        let forest = self.forest;
        let key = |request: &ProviderRequest| {
            let span = &forest[request.first()];
            let is_agents = span.model.as_ref()?.from_coding_agent && !request.failed;
            span.context.session_id.as_deref().filter(|_| is_agents)
        };
        self.merge_pairs(nodes, Duration::ZERO, key, |first, second| {
            has_tokens(first.usage) != has_tokens(second.usage)
        });
    }

    fn merge_pairs<K: Hash + Eq>(
        &mut self,
        nodes: &[Node],
        slack: Duration,
        key: impl Fn(&ProviderRequest) -> Option<K>,
        agree: impl Fn(&ProviderRequest, &ProviderRequest) -> bool,
    ) {
        let candidates = self.distinct(nodes).into_iter().filter_map(|id| {
            let request = self.get(id)?;
            Some(Candidate { key: (key(request)?, request.is_embedding), id, extent: request.extent.clone() })
        });
        let pairs = pair(candidates.collect(), slack, |first, second| {
            self.get(first).zip(self.get(second)).is_some_and(|(first, second)| {
                agree(first, second) && !self.are_distinct(first, second) && first.may_have_same_model(second)
            })
        });
        for (first, second) in pairs {
            self.join(first, second);
        }
    }

    /// Joins the record of a stream's end to the span that opened the stream.
    pub(super) fn merge_endings(&mut self, nodes: &[Node]) {
        let forest = self.forest;
        let covers = |node: Node, coverage| {
            forest[node].model.as_ref().is_some_and(|facts| facts.coverage == coverage)
        };
        let includes = |request: &ProviderRequest, coverage| {
            request.spans.iter().take(MAX_SIBLINGS_SEARCHED).any(|node| covers(*node, coverage))
        };
        for ending in nodes.iter().copied().filter(|node| covers(*node, Coverage::Ending)) {
            let Some(request) = self.get(ending).filter(|request| !includes(request, Coverage::Part)) else {
                continue;
            };
            let siblings = forest.earlier_siblings(ending).iter().rev().take(MAX_SIBLINGS_SEARCHED);
            let stream_start = siblings.copied().find(|sibling| {
                covers(*sibling, Coverage::Part)
                    && forest[*sibling].prompt.last() == forest[ending].prompt.last()
                    && self.get(*sibling).is_some_and(|opened| {
                        !opened.failed
                            && !includes(opened, Coverage::Ending)
                            && !have_other_responses(opened, request)
                    })
            });
            if let Some(stream_start) = stream_start {
                self.join(stream_start, ending);
            }
        }
    }
}

fn is_random(response_id: &str) -> bool {
    response_id.len() >= MIN_RANDOM_ID_BYTES && is_unique(response_id)
}

fn is_unique(response_id: &str) -> bool {
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    !response_id
        .rsplit(['-', '_'])
        .next()
        .is_some_and(|last| is_number(last) && last.len() < MIN_UNIQUE_ID_BYTES)
        || response_id.len() > 3 * MIN_UNIQUE_ID_BYTES
}

/// Gateways and frameworks make up ids of their own, so only two ids of one provider's form tell requests apart.
fn have_other_responses(first: &ProviderRequest, second: &ProviderRequest) -> bool {
    first.response_id.zip(second.response_id).is_some_and(|(first, second)| {
        first != second
            && first.len() == second.len()
            && ["msg_", "resp_", "chatcmpl-", "req_"]
                .iter()
                .any(|prefix| first.starts_with(prefix) && second.starts_with(prefix))
    })
}
