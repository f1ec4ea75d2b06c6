//! Reads a dashboard file. A [`Definition`] is always valid, and every mistake names its line.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use serde::Deserialize;
use spanledger_model::{Filter, FindingKind, Zone};
use spanledger_store::{Dimension, Measure, Source};
use strum::VariantArray;
use toml::Spanned;

pub(super) const MAX_PANELS: usize = 100;
const MAX_ROWS: usize = 1000;
/// One for each colour of the palette.
const MAX_SERIES: usize = 10;
pub(super) const FULL_WIDTH: usize = 12;

#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub title: Option<String>,
    pub description: Option<String>,
    pub panels: Vec<Panel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum PanelType {
    Stats,
    Bars,
    Lines,
    Table,
    Usage,
    CostChanges,
    Findings,
    Notices,
}

#[derive(Clone, Debug)]
pub(super) struct Panel {
    pub kind: PanelType,
    pub title: Option<String>,
    pub description: Option<String>,
    pub width: usize,
    pub pinned: bool,
    pub filter: Filter,
    pub source: Source,
    pub measures: Vec<Measure>,
    pub group_by: Option<Dimension>,
    /// For a table of usage: its `group_by` and its time zone.
    pub usage: Option<(String, Zone)>,
    /// A user saved it, and may remove it.
    pub is_saved: bool,
    pub kinds: Vec<FindingKind>,
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mistake {
    pub line: usize,
    pub message: String,
}

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawFile {
    title: Option<String>,
    description: Option<String>,
    #[serde(default)]
    panels: Vec<Spanned<RawPanel>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawPanel {
    #[serde(rename = "type")]
    kind: Text,
    title: Option<String>,
    description: Option<String>,
    width: Option<Spanned<usize>>,
    #[serde(default)]
    pinned: bool,
    filter: Option<Text>,
    source: Option<Text>,
    measures: Option<Spanned<Vec<Text>>>,
    group_by: Option<Text>,
    time_zone: Option<Text>,
    kinds: Option<Spanned<Vec<Text>>>,
    limit: Option<Spanned<usize>>,
}

/// A place in the file, and what is wrong there.
type Refusal = (Range<usize>, String);

pub(super) fn parse(text: &str) -> Result<Definition, Mistake> {
    read(text).map_err(|(place, message)| {
        let before = &text.as_bytes()[..place.start.min(text.len())];
        Mistake { line: before.iter().filter(|byte| **byte == b'\n').count() + 1, message }
    })
}

fn read(text: &str) -> Result<Definition, Refusal> {
    let file: RawFile = toml::from_str(text)
        .map_err(|error| (error.span().unwrap_or_default(), format!("{}.", error.message().trim_end())))?;
    if file.panels.is_empty() {
        return Err((0..0, "there are no panels. Begin each with a line `[[panels]]`.".into()));
    }
    if let Some(extra) = file.panels.get(MAX_PANELS) {
        return Err((extra.span(), format!("a dashboard has at most {MAX_PANELS} panels. Split it in two.")));
    }
    let panels = file.panels.iter().map(|panel| read_panel(panel.get_ref())).collect::<Result<_, _>>()?;
    Ok(Definition { title: file.title, description: file.description, panels })
}

fn read_panel(raw: &RawPanel) -> Result<Panel, Refusal> {
    let kind = choose(&raw.kind, "a type of panel", PanelType::VARIANTS)?;
    check_keys(raw, kind)?;
    let is_chart = matches!(kind, PanelType::Bars | PanelType::Lines);
    let source = raw
        .source
        .as_ref()
        .map(|name| choose(name, "a source", Source::VARIANTS))
        .transpose()?
        .unwrap_or_default();
    let (of_usage, of_others) = match kind {
        PanelType::Usage => (raw.group_by.as_ref(), None),
        _ => (None, raw.group_by.as_ref()),
    };
    let group_by = of_others.map(|name| read_dimension(name, source)).transpose()?;
    let kinds = raw
        .kinds
        .iter()
        .flat_map(Spanned::get_ref)
        .map(|name| choose(name, "a kind of finding", FindingKind::VARIANTS));
    let filter = raw.filter.as_ref().map(|text| {
        text.get_ref().parse().map_err(|error| (text.span(), format!("the filter has a mistake {error}")))
    });
    let default_width = if is_chart || kind == PanelType::Table { FULL_WIDTH / 2 } else { FULL_WIDTH };
    let (default_limit, most) = if is_chart { (6, MAX_SERIES) } else { (10, MAX_ROWS) };
    Ok(Panel {
        kind,
        title: raw.title.clone(),
        description: raw.description.clone(),
        width: number(&raw.width, "width", 3..=FULL_WIDTH)?.unwrap_or(default_width),
        pinned: raw.pinned,
        filter: filter.transpose()?.unwrap_or_default(),
        source,
        measures: raw
            .measures
            .as_ref()
            .map_or(Ok(Vec::new()), |names| read_measures(names, kind, source, group_by.as_ref()))?,
        group_by,
        usage: of_usage.map(|names| read_usage(names, raw.time_zone.as_ref())).transpose()?,
        is_saved: false,
        kinds: kinds.collect::<Result<_, _>>()?,
        limit: number(&raw.limit, "limit", 1..=most)?.unwrap_or(default_limit),
    })
}

fn check_keys(raw: &RawPanel, kind: PanelType) -> Result<(), Refusal> {
    let (needed, allowed): (&[&str], &[&str]) = match kind {
        PanelType::Stats => (&["measures"], &["source"]),
        PanelType::Bars | PanelType::Lines => (&["measures"], &["source", "group_by", "limit"]),
        PanelType::Table => (&["measures", "group_by"], &["source", "limit"]),
        PanelType::Usage => (&["group_by"], &["time_zone", "limit"]),
        PanelType::CostChanges => (&[], &["limit"]),
        PanelType::Findings => (&[], &["kinds", "limit"]),
        PanelType::Notices => (&[], &[]),
    };
    let places = [
        ("source", raw.source.as_ref().map(Spanned::span)),
        ("measures", raw.measures.as_ref().map(Spanned::span)),
        ("group_by", raw.group_by.as_ref().map(Spanned::span)),
        ("time_zone", raw.time_zone.as_ref().map(Spanned::span)),
        ("kinds", raw.kinds.as_ref().map(Spanned::span)),
        ("limit", raw.limit.as_ref().map(Spanned::span)),
    ];
    places.into_iter().try_for_each(|(key, place)| match place {
        None if needed.contains(&key) => {
            Err((raw.kind.span(), format!("a `{kind}` panel needs `{key}`. Add it.")))
        }
        Some(place) if !needed.contains(&key) && !allowed.contains(&key) => {
            Err((place, format!("a `{kind}` panel takes no `{key}`. Remove it.")))
        }
        _ => Ok(()),
    })
}

fn read_usage(names: &Text, zone: Option<&Text>) -> Result<(String, Zone), Refusal> {
    crate::usage::groupings(names.get_ref()).map_err(|error| (names.span(), error.to_string()))?;
    let zone = zone.map(|name| name.get_ref().parse().map_err(|error| (name.span(), format!("{error}."))));
    Ok((names.get_ref().clone(), zone.transpose()?.unwrap_or_default()))
}

fn read_dimension(name: &Text, source: Source) -> Result<Dimension, Refusal> {
    if let Some(dimension) = name.get_ref().trim().parse().ok().filter(|dimension| source.has(dimension)) {
        return Ok(dimension);
    }
    let mut choices = source.dimensions();
    choices.extend((source == Source::Calls).then(|| Dimension::Attribute("KEY".into())));
    choose(name, &format!("something that `{source}` can be grouped by"), &choices)
}

fn read_measures(
    names: &Spanned<Vec<Text>>,
    kind: PanelType,
    source: Source,
    group_by: Option<&Dimension>,
) -> Result<Vec<Measure>, Refusal> {
    let fits = |measure: &Measure| {
        let is_time = matches!(measure, Measure::FirstSeen | Measure::LastSeen);
        measure.applies(source, group_by) && (kind == PanelType::Table || !is_time)
    };
    let choices: Vec<Measure> = Measure::VARIANTS.iter().copied().filter(fits).collect();
    let grouped = group_by.map(|dimension| format!(" by `{dimension}`")).unwrap_or_default();
    let what = format!("a measure of `{source}`{grouped} for a `{kind}` panel");
    let measures: Vec<Measure> =
        names.get_ref().iter().map(|name| choose(name, &what, &choices)).collect::<Result<_, _>>()?;
    let is_chart = matches!(kind, PanelType::Bars | PanelType::Lines);
    let message = match measures.as_slice() {
        [] => "`measures` is empty. Name at least one.".to_owned(),
        [_, _, ..] if is_chart && group_by.is_some() => {
            "a chart with `group_by` shows one measure. Keep one.".to_owned()
        }
        [first, others @ ..] if is_chart && others.iter().any(|other| other.unit() != first.unit()) => {
            "the measures of a chart need the same unit. Give each unit a chart of its own.".to_owned()
        }
        [_, others @ ..] if kind == PanelType::Bars && (group_by.is_some() || !others.is_empty()) => {
            let Some(measure) = measures.iter().find(|measure| !measure.is_additive()) else {
                return Ok(measures);
            };
            format!("`{measure}` does not add up, so it cannot be stacked. Use `type = \"lines\"`.")
        }
        _ => return Ok(measures),
    };
    Err((names.span(), message))
}

fn number(
    value: &Option<Spanned<usize>>,
    key: &str,
    range: RangeInclusive<usize>,
) -> Result<Option<usize>, Refusal> {
    match value {
        Some(value) if !range.contains(value.get_ref()) => Err((
            value.span(),
            format!("`{key}` is {value}. Give a number from {} to {}.", range.start(), range.end()),
        )),
        _ => Ok(value.as_ref().map(|value| *value.get_ref())),
    }
}

fn choose<T: Display + Clone>(name: &Text, what: &str, choices: &[T]) -> Result<T, Refusal> {
    let given = name.get_ref().trim();
    let names: Vec<String> = choices.iter().map(ToString::to_string).collect();
    if let Some(position) = names.iter().position(|known| known.eq_ignore_ascii_case(given)) {
        return Ok(choices[position].clone());
    }
    let nearest = names.iter().min_by_key(|known| strsim::osa_distance(known, given));
    let advice = match nearest.filter(|known| strsim::osa_distance(known, given) <= 2) {
        Some(nearest) => format!("Did you mean `{nearest}`?"),
        None => format!("Use one of {}.", names.join(", ")),
    };
    Err((name.span(), format!("`{given}` is not {what}. {advice}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(panel: &str, line: usize, words: &str) {
        let mistake = parse(&format!("title = '東京'\n\n[[panels]]\n{panel}")).unwrap_err();
        assert!(mistake.line == line && mistake.message.contains(words), "{mistake:?}");
    }

    #[test]
    fn a_mistake_names_its_line_and_its_fix() {
        check("type = 'bar'", 4, "Did you mean `bars`?");
        check("type = 'bars'", 4, "needs `measures`");
        check("type = 'stats'\nmeasures = [\n'cost',\n'cots']", 7, "Did you mean `cost`?");
        check("type = 'stats'\nmeasures = []", 5, "at least one");
        check("type = 'stats'\nmeasures = ['cost']\ngroup_by = 'model'", 6, "takes no `group_by`");
        check("type = 'table'\nmeasures = ['latency_p95']\ngroup_by = 'tool'", 5, "of `calls` by `tool`");
        check(
            "type = 'table'\nsource = 'errors'\nmeasures = ['count']\ngroup_by = 'attr.x'",
            7,
            "name, message",
        );
        check("type = 'bars'\nmeasures = ['latency_p50', 'latency_p95']", 5, "cannot be stacked");
        check("type = 'lines'\nmeasures = ['cost', 'tokens']", 5, "same unit");
        check("type = 'findings'\nfilter = 'cost>'", 5, "at character");
        check("type = 'findings'\nwidth = 13", 5, "from 3 to 12");
        check("type = 'findings'\ntitel = 'x'", 5, "unknown field `titel`");
        check("type = 'findings'\ntitle = Waste", 5, "quote");
    }
}
