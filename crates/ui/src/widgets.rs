//! Small parts that several pages use. Their classes are in `assets/components.css`.

use leptos::prelude::*;
use spanledger_model::{Money, SegmentKind, Timestamp};
use spanledger_query::replay::Paging;

use crate::{Link, format};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Neutral,
    Accent,
    Good,
    Warn,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Neutral => "neutral",
            Self::Accent => "accent",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

/// An element with a class and a text.
pub fn span(class: impl Into<String>, text: impl Into<String>) -> AnyView {
    view! { <span class=class.into()>{text.into()}</span> }.into_any()
}

pub fn div(class: impl Into<String>, children: impl IntoIterator<Item = AnyView>) -> AnyView {
    element_around(class.into(), children.into_iter().collect())
}

/// Apart from [`div`], so that the view is compiled once.
fn element_around(class: String, children: Vec<AnyView>) -> AnyView {
    view! { <div class=class>{children}</div> }.into_any()
}

/// The title of a card or panel.
pub fn title(text: impl Into<String>) -> AnyView {
    view! { <h2 class="clip">{text.into()}</h2> }.into_any()
}

/// A heading within a card or panel.
pub fn heading(text: impl Into<String>) -> AnyView {
    view! { <h3 class="eyebrow">{text.into()}</h3> }.into_any()
}

pub fn strong(text: impl Into<String>) -> AnyView {
    view! { <strong>{text.into()}</strong> }.into_any()
}

/// See [`prose`].
pub fn paragraph(text: &str) -> AnyView {
    view! { <p>{prose(text)}</p> }.into_any()
}

/// Links to the other pages of a list, which set `parameter`. `None` where there is one page.
pub fn pager(paging: Paging, noun: &str, here: &Link, parameter: &str) -> Option<AnyView> {
    let Paging { page, pages, total, .. } = paging;
    let targets = [("First", 1), ("Previous", page - 1), ("Next", page + 1), ("Last", pages)];
    let links = targets.into_iter().filter(|(_, target)| *target != page && (1..=pages).contains(target));
    let links =
        links.map(|(label, target)| link("button small", &here.clone().with(parameter, target), label));
    let [first, last, total] =
        [paging.range().start + 1, paging.range().end, total].map(|number| format::count(number as u64));
    let position = span("muted", format!("{first}–{last} of {total} {noun}"));
    (pages > 1).then(|| div("pager", [position].into_iter().chain(links)))
}

/// A box that sets `find`, to search within the page's own subject.
pub fn find_form(here: &Link, prompt: &'static str, phrase: &str) -> AnyView {
    view! {
        <form class="find push" role="search" aria-label=prompt data-sets="find page text">
            {here.hidden_fields()}
            <input id="find" type="search" name="find" value=phrase.to_owned() placeholder=prompt aria-label=prompt autocomplete="off" maxlength="2000" data-key="f" data-key-help=prompt/>
        </form>
    }
    .into_any()
}

pub fn link(class: &'static str, target: &Link, text: impl Into<String>) -> AnyView {
    view! { <a class=class href=target.href()>{text.into()}</a> }.into_any()
}

pub fn badge(tone: Tone, text: impl Into<String>) -> AnyView {
    span(format!("badge {}", tone.class()), text)
}

/// A box that tells the reader something.
pub fn callout(tone: Tone, body: AnyView) -> AnyView {
    view! { <div class=format!("callout {}", tone.class())>{body}</div> }.into_any()
}

/// A tile for a `<div class="stats">`.
pub fn stat(label: impl Into<String>, value: impl Into<String>, note: Option<AnyView>) -> AnyView {
    view! {
        <div class="stat">
            {span("stat-label", label)} {span("stat-value", value)} <span class="stat-note">{note}</span>
        </div>
    }
    .into_any()
}

/// Links, of which one is current: its label, its target, and whether it is. `class` is `tabs` or `switch`.
pub fn choices(
    class: &'static str,
    name: &'static str,
    choices: impl IntoIterator<Item = (String, Link, bool)>,
) -> AnyView {
    let choice = |(label, target, is_current): (String, Link, bool)| {
        view! { <a href=target.href() aria-current=is_current.then_some("true")>{label}</a> }.into_any()
    };
    view! { <nav class=class aria-label=name>{choices.into_iter().map(choice).collect::<Vec<_>>()}</nav> }
        .into_any()
}

/// A heading that starts with `#` is over a column of numbers. Give such cells the class `number`.
pub fn table(headings: &[&str], rows: Vec<AnyView>) -> AnyView {
    let heading = |heading: &&str| {
        let class = heading.starts_with('#').then_some("number");
        view! { <th scope="col" class=class>{heading.trim_start_matches('#').to_owned()}</th> }.into_any()
    };
    let headings: Vec<AnyView> = headings.iter().map(heading).collect();
    view! { <table class="table"><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table> }.into_any()
}

/// Names and their values, in two columns.
pub fn facts(facts: impl IntoIterator<Item = (String, AnyView)>) -> AnyView {
    let fact = |(name, value): (String, AnyView)| view! { <dt>{name}</dt><dd>{value}</dd> }.into_any();
    view! { <dl class="facts">{facts.into_iter().map(fact).collect::<Vec<_>>()}</dl> }.into_any()
}

/// What stands in for content that is not there.
pub fn empty(title: impl Into<String>, advice: &str) -> AnyView {
    view! { <div class="empty"><h2>{title.into()}</h2><p>{prose(advice)}</p></div> }.into_any()
}

/// Our own sentences, in which backticks mark code.
pub fn prose(text: &str) -> AnyView {
    let piece = |(position, piece): (usize, &str)| match position % 2 {
        0 => piece.to_owned().into_any(),
        _ => view! { <code>{piece.to_owned()}</code> }.into_any(),
    };
    text.split('`')
        .enumerate()
        .filter(|(_, piece)| !piece.is_empty())
        .map(piece)
        .collect::<Vec<_>>()
        .into_any()
}

/// The date and time, in the viewer's zone.
pub fn time(instant: Timestamp) -> AnyView {
    time_element(instant, "full", "%b %-d, %H:%M:%S UTC")
}

/// The time of day, in the viewer's zone.
pub fn clock(instant: Timestamp) -> AnyView {
    time_element(instant, "clock", "%H:%M:%S UTC")
}

/// The day and the minute, in the viewer's zone.
pub fn day_and_clock(instant: Timestamp) -> AnyView {
    time_element(instant, "minute", "%b %-d, %H:%M UTC")
}

/// `5 min ago`
pub fn time_ago(instant: Timestamp) -> AnyView {
    time_element(instant, "ago", "%b %-d, %H:%M UTC")
}

fn time_element(instant: Timestamp, style: &'static str, utc_pattern: &str) -> AnyView {
    let instant = instant.to_jiff();
    view! { <time datetime=format!("{instant:.3}") data-format=style>{instant.strftime(utc_pattern).to_string()}</time> }
        .into_any()
}

/// A total that says how many calls are missing from it.
pub fn total_cost(known: Money, unpriced_calls: u64) -> AnyView {
    let tip = (unpriced_calls > 0).then(|| format!("Leaves out {}", format::unpriced_calls(unpriced_calls)));
    view! { <span data-tip=tip>{format::total_cost(known, unpriced_calls)}</span> }.into_any()
}

/// A segment's name after its colour.
pub fn segment_name(kind: SegmentKind) -> AnyView {
    span(format!("swatch {}", format::segment_class(kind)), format::label(kind))
}

/// A small bar, filled to a share of one, in the `--color` that `class` sets.
pub fn meter(class: &str, share: f64) -> AnyView {
    let width = format!("{:.1}%", if share > 0.0 { (share * 100.0).clamp(1.0, 100.0) } else { 0.0 });
    view! { <svg class=format!("meter {class}") aria-hidden="true"><rect width=width height="100%" rx="2"/></svg> }
        .into_any()
}

pub fn copy_button(label: &'static str, text: impl Into<String>) -> AnyView {
    view! { <button type="button" class="button quiet small" data-copy=text.into()>{label}</button> }
        .into_any()
}

/// A `<textarea>` whose content stays text. Put it inside its `<label>`.
pub fn text_area(name: &str, rows: u32, content: &str) -> AnyView {
    // A parser drops one line break after the opening tag.
    let escaped = format!("\n{}", content.replace('&', "&amp;").replace('<', "&lt;"));
    view! { <textarea name=name.to_owned() rows=rows inner_html=escaped></textarea> }.into_any()
}

pub fn minor_findings(count: usize, body: AnyView) -> AnyView {
    let findings = format::plural(count as u64, "minor finding", "minor findings");
    let label = format!("{findings}, under a tenth of a cent for each session");
    view! { <details class="fold minor"><summary class="muted">{label}</summary>{body}</details> }.into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_area_cannot_be_closed_by_its_content() {
        let html = text_area("note", 2, "</textarea><b>&amp;").to_html();
        assert!(html.ends_with(">\n&lt;/textarea>&lt;b>&amp;amp;</textarea>"), "{html}");
    }
}
