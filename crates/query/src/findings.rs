//! Findings over many sessions, ranked by dollars.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use spanledger_ledger::{ToolUsage, cache_miss_title, unused_tools};
use spanledger_model::{
    Call, Filter, Finding, FindingKind, Money, Project, SegmentKind, SpanId, Timestamp, TraceId, TraceLedger,
};
use spanledger_store::{AvoidableGroup, CarriedTool, Measure, MeasureQuery, Selection, Source, TimeRange};
use utoipa::ToSchema;

use crate::usage::row_limit;
use crate::what_if::{Changes, changes_for_finding};
use crate::{Reader, Result};

const DEFAULT_GROUPS: usize = 100;
const MAX_GROUPS: usize = 1000;
const DAY: Duration = Duration::from_secs(86_400);
const NEARBY: Duration = Duration::from_secs(1800);
const WEEK: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FindingGroups {
    /// The most expensive first.
    pub items: Vec<FindingGroup>,
    pub has_more: bool,
    /// Of the kinds that were asked for. The items' add up to it, but for those that a limit leaves out.
    pub avoidable_usd: Money,
    /// Where only cache misses were asked for: all that they cost, avoidable or not.
    pub cache_lost_usd: Option<Money>,
    #[serde(skip)]
    pub has_all_kinds: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    Wasted,
    Avoidable,
}

/// The findings of one kind, subject, service and agent.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FindingGroup {
    pub kind: FindingKind,
    pub subject: String,
    /// What it is and what it costs, in one line.
    pub summary: String,
    /// The message of the most expensive one.
    pub message: String,
    pub fix: String,
    pub service: Option<String>,
    pub agent: Option<String>,
    pub sessions: u64,
    pub users: u64,
    /// What it cost by itself. Findings may overlap, so these don't add up.
    pub wasted_usd: Option<Money>,
    /// Its part of the avoidable cost, in which no token counts twice and no guess counts.
    pub avoidable_usd: Money,
    /// At the pace of this period. Null where less than a day of it has been recorded.
    pub wasted_usd_per_week: Option<Money>,
    pub is_guess: bool,
    /// It costs too little to be worth a reader's time. Pages fold such findings away.
    pub is_minor: bool,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The most expensive one. Unused tools have none.
    pub example: Option<FindingExample>,
    /// The filter that finds its sessions.
    pub q: String,
    /// The body of the what-if that simulates its fix, where there is one.
    pub what_if: Option<Changes>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FindingExample {
    pub session_id: String,
    pub trace_id: TraceId,
    pub span_ids: Vec<SpanId>,
}

/// With a limit as a user gave it.
pub async fn of_kind(
    reader: &Reader,
    selection: &Selection,
    kind: Option<FindingKind>,
    limit: Option<usize>,
) -> Result<FindingGroups> {
    list_findings(
        reader,
        selection,
        kind.as_slice(),
        Ranking::Wasted,
        row_limit(limit, DEFAULT_GROUPS, MAX_GROUPS)?,
    )
    .await
}

/// No `kinds` means all.
pub async fn list_findings(
    reader: &Reader,
    selection: &Selection,
    kinds: &[FindingKind],
    ranking: Ranking,
    limit: usize,
) -> Result<FindingGroups> {
    let unused = async {
        if !kinds.is_empty() && !kinds.contains(&FindingKind::UnusedTools) {
            return Ok(Vec::new());
        }
        tools_never_used(reader, selection).await
    };
    let is_about_cache = kinds == [FindingKind::CacheMiss];
    let cache_lost = async {
        if !is_about_cache {
            return Ok(None);
        }
        let query = MeasureQuery::new(Source::Calls, [Measure::CacheLostCost]);
        let figures = reader.store.measures.measure(selection, &query).await?.whole.figures;
        Ok(figures.get(Measure::CacheLostCost).map(Money::from_usd))
    };
    // What is avoidable of a finding ranks differently from its whole cost.
    let candidates = if ranking == Ranking::Avoidable { limit + DEFAULT_GROUPS } else { limit + 1 };
    let (stored, unused, activity, mut avoidable, cache_lost_usd) = tokio::try_join!(
        reader.store.measures.finding_groups(selection, kinds, candidates),
        unused,
        reader.store.measures.activity(&selection.project),
        reader.store.measures.avoidable_groups(selection),
        cache_lost
    )?;
    avoidable.retain(|group| {
        kinds.is_empty() || kinds.iter().any(|kind| group.finding.starts_with(&kind.key("")))
    });
    let recorded = activity.map_or(Duration::ZERO, |all| recorded_time(all, selection.starts()));
    let unused = unused.iter().filter_map(|tool| unused_group(reader, tool));
    let describe = |group| describe(reader, group, &avoidable, &selection.filter, recorded);
    let mut items: Vec<FindingGroup> = stored.into_iter().chain(unused).map(describe).collect();
    items.sort_by_key(|group| {
        let first = (ranking == Ranking::Avoidable).then_some(group.avoidable_usd);
        std::cmp::Reverse((first, group.wasted_usd.unwrap_or_default(), group.sessions))
    });
    let has_more = items.len() > limit;
    items.truncate(limit);
    let avoidable_usd = avoidable.iter().map(|group| Money(group.nanodollars)).sum();
    Ok(FindingGroups { items, has_more, avoidable_usd, cache_lost_usd, has_all_kinds: kinds.is_empty() })
}

/// The quiet hours at a period's end count, so that a week's findings cost what their rows say.
fn recorded_time(activity: TimeRange, period: TimeRange) -> Duration {
    let end = if period.last.since(activity.last) < DAY { period.last } else { activity.last };
    end.since(activity.first.max(period.first))
}

/// A tool that ran in calls that the filter leaves out is in use.
pub(crate) async fn tools_never_used(
    reader: &Reader,
    selection: &Selection,
) -> spanledger_store::Result<Vec<CarriedTool>> {
    let mut tools = reader.store.measures.tools_never_used(selection).await?;
    if !selection.filter.is_empty() && !tools.is_empty() {
        let all = Selection { filter: Filter::default(), ..selection.clone() };
        let unused = reader.store.measures.tools_never_used(&all).await?;
        let unused: BTreeSet<_> =
            unused.iter().map(|tool| (&tool.service, &tool.agent, &tool.tool)).collect();
        tools.retain(|tool| unused.contains(&(&tool.service, &tool.agent, &tool.tool)));
    }
    Ok(tools)
}

/// The ledger judges whether enough sessions carried it, and whether it is muted.
fn unused_finding(reader: &Reader, tool: &CarriedTool) -> Option<Finding> {
    let CarriedTool { service, agent, tool, sessions, cost, .. } = tool.clone();
    unused_tools(&reader.ledger(), &[ToolUsage { service, agent, tool, sessions, uses: 0, cost }]).pop()
}

fn unused_group(reader: &Reader, tool: &CarriedTool) -> Option<spanledger_store::FindingGroup> {
    Some(spanledger_store::FindingGroup {
        example: unused_finding(reader, tool)?,
        example_session: String::new(),
        service: tool.service.clone(),
        sessions: tool.sessions,
        users: tool.users,
        wasted: tool.cost.unwrap_or_default(),
        seen: tool.seen,
    })
}

fn describe(
    reader: &Reader,
    group: spanledger_store::FindingGroup,
    avoidable: &[AvoidableGroup],
    filter: &Filter,
    recorded: Duration,
) -> FindingGroup {
    let finding = group.example;
    let wasted = finding.wasted.map(|_| group.wasted);
    let weekly = |wasted: Money| Money::from_usd(wasted.usd() * WEEK.div_duration_f64(recorded));
    let wasted_usd_per_week = wasted.filter(|_| recorded >= DAY).map(weekly);
    let key = finding.kind.key(&finding.subject);
    let (service, agent) =
        (group.service.as_deref().unwrap_or_default(), finding.agent.as_deref().unwrap_or_default());
    let own = avoidable.iter().find(|own| own.finding == key && own.owner == service && own.caller == agent);
    let avoidable_usd = own.map_or(Money::ZERO, |own| Money(own.nanodollars));
    let stated = Some(avoidable_usd).filter(|amount| *amount > Money::ZERO).or(wasted);
    let is_unused_tool = finding.kind == FindingKind::UnusedTools;
    let own_terms = if is_unused_tool {
        Filter::term("tool_definition", &finding.subject)
    } else {
        format!("finding:{} {}", finding.kind, Filter::term("subject", &finding.subject))
    };
    let owners = [("service", &group.service), ("agent", &finding.agent)];
    let owners = owners.iter().filter_map(|(field, value)| Some(Filter::term(field, value.as_ref()?)));
    let terms: Vec<String> = std::iter::once(own_terms).chain(owners).collect();
    FindingGroup {
        summary: summary(
            &finding,
            group.service.as_deref(),
            stated,
            stated.filter(|_| recorded >= DAY).map(weekly),
        ),
        q: filter.and(&terms.join(" ")),
        what_if: changes_for_finding(reader, finding.kind, &finding.subject, &finding.fix),
        example: (!is_unused_tool).then_some(FindingExample {
            session_id: group.example_session,
            trace_id: finding.trace_id,
            span_ids: finding.span_ids,
        }),
        kind: finding.kind,
        subject: finding.subject,
        message: finding.message,
        fix: finding.fix,
        service: group.service,
        agent: finding.agent,
        sessions: group.sessions,
        users: group.users,
        wasted_usd: wasted,
        avoidable_usd,
        wasted_usd_per_week,
        is_guess: finding.is_guess,
        is_minor: finding.kind.is_minor(wasted, group.sessions),
        first_seen: group.seen.first,
        last_seen: group.seen.last,
    }
}

fn summary(finding: &Finding, service: Option<&str>, wasted: Option<Money>, weekly: Option<Money>) -> String {
    let subject = &finding.subject;
    let what = match finding.kind {
        FindingKind::CacheMiss => cache_miss_title(finding, service),
        FindingKind::RepeatedToolCall => format!("Calling {subject} again for the same result"),
        FindingKind::OversizedToolResult => format!("Oversized output from {subject}"),
        FindingKind::UnusedTools => format!("The unused tool {subject}"),
        FindingKind::UnusedRetrieval => "Retrieved text that the answer ignores".to_owned(),
        FindingKind::RetryStorm => format!("A retry storm on {subject}"),
        FindingKind::ContextNearLimit => format!("Context close to the limit of {subject}"),
        FindingKind::SecretInContext => format!("A secret in the context ({subject})"),
        FindingKind::OutputTruncated => format!("Output of {subject} cut at the token limit"),
        FindingKind::Refusal => format!("A refusal by {subject}"),
        FindingKind::InvalidToolCall => format!("An invalid call of {subject}"),
        FindingKind::ErrorLoop => format!("A loop of errors from {subject}"),
    };
    let about = if finding.is_guess { "about " } else { "" };
    match (wasted.filter(|wasted| *wasted > Money::ZERO), weekly) {
        (None, _) => what,
        (Some(_), Some(weekly)) => format!("{what}: {about}{} a week", dollars(weekly)),
        (Some(wasted), None) => format!("{what}: {about}{} so far", dollars(wasted)),
    }
}

fn dollars(amount: Money) -> String {
    match amount.usd() {
        ..0.005 => "under a cent".to_owned(),
        usd @ ..9.995 => format!("${usd:.2}"),
        usd => format!("${usd:.0}"),
    }
}

/// A session's findings: those of its traces, and the tools that its agents carried and did not use in the week before
/// or after it. Such a finding holds this session's own cost.
pub async fn session_findings(
    reader: &Reader,
    project: &Project,
    ledgers: &[TraceLedger],
) -> Result<Vec<Finding>> {
    let mut findings = Finding::merge(ledgers.iter().flat_map(|ledger| ledger.findings.iter().cloned()));
    let mut idle = idle_tools(ledgers);
    let Some(starts) = TimeRange::around(idle.values().map(|(call, _)| call.start)) else {
        return Ok(findings);
    };
    // A look at the sessions nearby usually clears every tool, and is far quicker than one at two weeks.
    let nearby = TimeRange { first: starts.first - NEARBY, last: starts.last + NEARBY };
    let used = reader.store.measures.some_tools_used(project, nearby).await?;
    let used: BTreeSet<_> =
        used.iter().map(|(service, agent, tool)| (service.as_str(), agent.as_str(), tool.as_str())).collect();
    idle.retain(|(service, agent, tool), _| {
        !used.contains(&(service.unwrap_or_default(), agent.unwrap_or_default(), *tool))
    });
    if idle.is_empty() {
        return Ok(findings);
    }
    let services: BTreeSet<String> =
        idle.keys().map(|(service, ..)| Filter::term("service", service.unwrap_or_default())).collect();
    // A session of more services than a filter can name is judged among all.
    let filter = Vec::from_iter(services).join(" OR ").parse().unwrap_or_default();
    let around = Selection {
        project: project.clone(),
        from: Some(starts.first - WEEK),
        to: Some(starts.last + WEEK),
        filter,
    };
    for tool in reader.store.measures.tools_never_used(&around).await? {
        let own = idle.get(&(tool.service.as_deref(), tool.agent.as_deref(), tool.tool.as_str()));
        let Some((&(call, wasted), finding)) = own.zip(unused_finding(reader, &tool)) else { continue };
        findings.push(Finding {
            trace_id: call.trace_id,
            start: call.start,
            span_ids: vec![call.id],
            wasted,
            ..finding
        });
    }
    Ok(findings)
}

/// A service, an agent and a tool.
type Carried<'a> = (Option<&'a str>, Option<&'a str>, &'a str);

/// The tools that the session carried and got no result from, each with its first call and its cost.
fn idle_tools(ledgers: &[TraceLedger]) -> BTreeMap<Carried<'_>, (&Call, Option<Money>)> {
    let (mut idle, mut used) = (BTreeMap::new(), BTreeSet::new());
    for call in ledgers.iter().flat_map(|ledger| &ledger.calls) {
        for segment in &call.segments {
            let Some(tool) = segment.label.as_deref() else { continue };
            let key = (call.context.service.as_deref(), call.context.agent.as_deref(), tool);
            if segment.kind == SegmentKind::ToolResults {
                used.insert(key);
            } else if segment.kind == SegmentKind::ToolDefinitions {
                let (_, cost): &mut (_, Option<Money>) = idle.entry(key).or_insert((call, None));
                *cost = cost.iter().copied().chain(segment.cost).reduce(|sum, more| sum + more);
            }
        }
    }
    idle.retain(|key, _| !used.contains(key));
    idle
}
