//! From a panel's definition to its figures, in two steps: ask for the scans, then read them.

use spanledger_store::{Dimension, Figures, Measure, MeasureQuery, Measured, MeasuredGroup, Selection};

use super::file::{Panel, PanelType};
use super::period::Period;
use super::scans::{Scans, Ticket};
use super::shapes::{Chart, Column, Content, CostChanges, Series, Stat, Stats, Table, TableRow};
use super::{changes, terms};
use crate::findings::{Ranking, list_findings};
use crate::notices::list_notices;
use crate::usage::{UsageParameters, usage_report};
use crate::{QueryError, Reader, Result};

pub(super) struct Plan<'a> {
    panel: &'a Panel,
    period: &'a Period,
    /// With the panel's own filter.
    selection: Selection,
    needs: Needs,
}

enum Needs {
    Stats { current: Ticket, previous: Option<Ticket> },
    Chart(Ticket),
    Table(Ticket, Dimension),
    CostChanges(Option<changes::Tickets>),
    Usage,
    Findings,
    Notices(Box<Selection>),
}

impl<'a> Plan<'a> {
    pub fn new(panel: &'a Panel, period: &'a Period, whole: &Selection, scans: &mut Scans) -> Result<Self> {
        let mut selection = period.current(whole);
        if !panel.filter.is_empty() {
            let both = whole.filter.and(&format!("({})", panel.filter)).parse();
            selection.filter = both.map_err(|error| {
                QueryError::invalid(format!(
                    "Combined with a panel's own filter, the filter has a mistake {error}"
                ))
            })?;
        }
        let previous = period.previous(&selection);
        // One more, in case the key null is left out.
        let (dimension, limit) = (panel.group_by.clone(), panel.limit + 1);
        let mut measures = panel.measures.clone();
        if measures.contains(&Measure::Cost)
            && Measure::UnpricedCalls.applies(panel.source, dimension.as_ref())
        {
            measures.push(Measure::UnpricedCalls);
        }
        let totals = MeasureQuery { dimension, limit, ..MeasureQuery::new(panel.source, measures) };
        let over_time = MeasureQuery { bucket: Some(period.bucket), ..totals.clone() };
        let needs = match (panel.kind, &panel.group_by) {
            (PanelType::Table, Some(dimension)) => {
                Needs::Table(scans.ask(&selection, totals), dimension.clone())
            }
            (PanelType::Stats | PanelType::Table, _) => Needs::Stats {
                current: scans.ask(&selection, over_time),
                previous: previous.map(|previous| scans.ask(&previous, totals)),
            },
            (PanelType::Bars | PanelType::Lines, _) => Needs::Chart(scans.ask(&selection, over_time)),
            (PanelType::CostChanges, _) => {
                Needs::CostChanges(previous.map(|previous| changes::ask(scans, &selection, &previous)))
            }
            (PanelType::Usage, _) => Needs::Usage,
            (PanelType::Findings, _) => Needs::Findings,
            // The period shrinks to the calls in it, and a request may be refused before or after those.
            (PanelType::Notices, _) => {
                Needs::Notices(Box::new(Selection { from: whole.from, to: whole.to, ..selection.clone() }))
            }
        };
        Ok(Self { panel, period, selection, needs })
    }

    pub async fn content(&self, reader: &Reader, scans: &Scans) -> Result<Content> {
        let (panel, selection) = (self.panel, &self.selection);
        Ok(match &self.needs {
            Needs::Stats { current, previous } => Content::Stats(
                self.stats(scans.answer(*current), previous.map(|ticket| scans.answer(ticket))),
            ),
            Needs::Chart(ticket) if panel.kind == PanelType::Bars => {
                Content::Bars(self.chart(scans.answer(*ticket)))
            }
            Needs::Chart(ticket) => Content::Lines(self.chart(scans.answer(*ticket))),
            Needs::Table(ticket, dimension) => {
                let mut table = self.table(scans.answer(*ticket), dimension);
                self.look_back_for_first_seen(reader, &mut table).await?;
                self.name_sessions(reader, &mut table).await?;
                Content::Table(table)
            }
            Needs::CostChanges(None) => Content::CostChanges(CostChanges::default()),
            Needs::CostChanges(Some(tickets)) => {
                Content::CostChanges(changes::explain(scans, tickets, selection, panel.limit))
            }
            Needs::Usage => {
                let (group_by, tz) =
                    panel.usage.clone().map(|(names, zone)| (names, zone.to_string())).unzip();
                let parameters = UsageParameters { group_by, tz, limit: Some(panel.limit) };
                Content::Usage(usage_report(reader, selection, &parameters).await?)
            }
            Needs::Findings => Content::Findings(
                list_findings(reader, selection, &panel.kinds, Ranking::Avoidable, panel.limit).await?,
            ),
            Needs::Notices(asked) => Content::Notices(list_notices(reader, asked).await?),
        })
    }

    pub fn filter(&self) -> String {
        self.selection.filter.to_string()
    }

    fn column(&self, measure: Measure) -> Column {
        Column { measure, unit: measure.unit(), source: self.panel.source }
    }

    fn over_time(&self, group: &MeasuredGroup, measure: Measure) -> Vec<Option<f64>> {
        let nothing = Figures::default();
        self.period
            .starts
            .iter()
            .map(|start| group.over_time.get(start).unwrap_or(&nothing).get(measure))
            .collect()
    }

    fn filter_for(&self, measure: Measure, group: Option<&MeasuredGroup>) -> String {
        let (filter, source) = (&self.selection.filter, self.panel.source);
        match self.panel.group_by.as_ref().zip(group) {
            Some((dimension, group)) => {
                terms::of_key(filter, source, measure, dimension, group.key.as_deref())
            }
            None => terms::of_measure(filter, source, measure),
        }
    }

    fn stats(&self, current: &Measured, previous: Option<&Measured>) -> Stats {
        let stat = |&measure: &Measure| Stat {
            column: self.column(measure),
            value: current.whole.figures.get(measure),
            previous: previous.and_then(|previous| previous.whole.figures.get(measure)),
            unpriced_calls: unpriced_calls(&current.whole),
            over_time: self.over_time(&current.whole, measure),
            q: self.filter_for(measure, None),
        };
        Stats { stats: self.panel.measures.iter().map(stat).collect() }
    }

    fn hides_null_key(&self) -> bool {
        self.panel.group_by.as_ref().is_some_and(hides_null_key)
    }

    /// The groups to show, and whether there are more.
    fn groups<'m>(&self, measured: &'m Measured) -> (Vec<&'m MeasuredGroup>, bool) {
        let has_value = |group: &MeasuredGroup| {
            let is_shown = |measure: Measure, value: f64| value != 0.0 || !measure.is_additive();
            self.panel
                .measures
                .iter()
                .any(|&measure| group.figures.get(measure).is_some_and(|value| is_shown(measure, value)))
        };
        let is_wanted =
            |group: &&MeasuredGroup| (group.key.is_some() || !self.hides_null_key()) && has_value(group);
        let mut groups: Vec<&MeasuredGroup> = measured.groups.iter().filter(is_wanted).collect();
        let has_more = groups.len() > self.panel.limit
            || (measured.has_more && measured.groups.last().is_some_and(has_value));
        groups.truncate(self.panel.limit);
        (groups, has_more)
    }

    fn chart(&self, measured: &Measured) -> Chart {
        let series = |measure: Measure, group: Option<&MeasuredGroup>| Series {
            column: self.column(measure),
            key: group.and_then(|group| group.key.clone()),
            is_remainder: false,
            unpriced_calls: unpriced_calls(group.unwrap_or(&measured.whole)),
            value: group.unwrap_or(&measured.whole).figures.get(measure),
            over_time: self.over_time(group.unwrap_or(&measured.whole), measure),
            q: self.filter_for(measure, group),
        };
        let (group_by, measures) = (self.panel.group_by.clone(), self.panel.measures.iter());
        let q = match self.panel.measures.as_slice() {
            [only] => self.filter_for(*only, None),
            _ => self.filter_for(Measure::Sessions, None),
        };
        let (Some(_), [measure]) = (&group_by, self.panel.measures.as_slice()) else {
            return Chart {
                group_by,
                series: measures.map(|measure| series(*measure, None)).collect(),
                has_more: false,
                q,
            };
        };
        let (groups, has_more) = self.groups(measured);
        let mut shown: Vec<Series> = groups.iter().map(|group| series(*measure, Some(group))).collect();
        if has_more && measure.is_additive() {
            let hidden = measured.groups.iter().find(|group| group.key.is_none() && self.hides_null_key());
            let hidden = hidden.map(|group| series(*measure, Some(group)));
            let remainder = shown.iter().chain(&hidden).fold(series(*measure, None), subtract);
            shown.push(Series { is_remainder: true, ..remainder });
        }
        Chart { group_by, series: shown, has_more, q }
    }

    fn table(&self, measured: &Measured, dimension: &Dimension) -> Table {
        let measures = &self.panel.measures;
        let (groups, has_more) = self.groups(measured);
        let value = |group: &MeasuredGroup, measure: Measure| {
            let is_undiagnosed =
                *dimension == Dimension::CacheOutcome && group.key.as_deref() == Some("unknown");
            let is_loss = matches!(measure, Measure::CacheLostCost | Measure::CacheLostTokens);
            // The sum is zero there because no loss could be worked out.
            group.figures.get(measure).filter(|value| *value > 0.0 || !(is_undiagnosed && is_loss))
        };
        let row = |group: &MeasuredGroup| TableRow {
            key: group.key.clone(),
            label: None,
            unpriced_calls: unpriced_calls(group),
            values: measures.iter().map(|measure| value(group, *measure)).collect(),
            q: self.filter_for(self.leading_measure(group), Some(group)),
        };
        let columns = measures.iter().map(|measure| self.column(*measure)).collect();
        Table { group_by: dimension.clone(), columns, rows: groups.into_iter().map(row).collect(), has_more }
    }

    /// A row with no failures must not lead to the sessions that have one.
    fn leading_measure(&self, group: &MeasuredGroup) -> Measure {
        let first = self
            .panel
            .measures
            .first()
            .filter(|measure| group.figures.get(**measure).is_some_and(|value| value > 0.0));
        first.copied().unwrap_or(Measure::Sessions)
    }

    async fn name_sessions(&self, reader: &Reader, table: &mut Table) -> Result<()> {
        if table.group_by != Dimension::Session {
            return Ok(());
        }
        let ids: Vec<String> = table.rows.iter().filter_map(|row| row.key.clone()).collect();
        for session in reader.store.lists.named_sessions(&self.selection, &ids).await? {
            let session = crate::lists::SessionRow::from(session);
            if let Some(row) = table.rows.iter_mut().find(|row| row.key.as_ref() == Some(&session.session_id))
            {
                row.label = session.summary.question;
            }
        }
        Ok(())
    }

    /// "First seen" means ever, not within the period.
    async fn look_back_for_first_seen(&self, reader: &Reader, table: &mut Table) -> Result<()> {
        let position = self.panel.measures.iter().position(|measure| *measure == Measure::FirstSeen);
        let Some(position) =
            position.filter(|_| self.period.previous_from.is_some() && !table.rows.is_empty())
        else {
            return Ok(());
        };
        let keys = table.rows.iter().map(|row| row.key.clone().unwrap_or_default()).collect();
        let query = MeasureQuery::new(self.panel.source, [Measure::FirstSeen])
            .by(table.group_by.clone(), table.rows.len());
        let earlier = Selection { from: None, to: self.selection.from, ..self.selection.clone() };
        for group in
            reader.store.measures.measure(&earlier, &MeasureQuery { keys: Some(keys), ..query }).await?.groups
        {
            if let Some(row) = table.rows.iter_mut().find(|row| row.key == group.key) {
                row.values[position] = group.figures.get(Measure::FirstSeen);
            }
        }
        Ok(())
    }
}

/// By tool, MCP server or finding, the key null is all that has nothing to do with one.
pub fn hides_null_key(dimension: &Dimension) -> bool {
    matches!(dimension, Dimension::Tool | Dimension::McpServer | Dimension::Finding)
}

pub(super) fn unpriced_calls(group: &MeasuredGroup) -> u64 {
    group.figures.get(Measure::UnpricedCalls).unwrap_or_default() as u64
}

fn subtract(mut whole: Series, part: &Series) -> Series {
    // Rounded to nano-dollars, so that nothing is left where nothing is left.
    let less = |whole: Option<f64>, part: Option<f64>| Some(((whole? - part?) * 1e9).round().max(0.0) / 1e9);
    whole.unpriced_calls = whole.unpriced_calls.saturating_sub(part.unpriced_calls);
    whole.value = less(whole.value, part.value);
    whole.over_time.iter_mut().zip(&part.over_time).for_each(|(whole, part)| *whole = less(*whole, *part));
    whole
}
