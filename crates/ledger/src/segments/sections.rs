//! The sections of a prompt, by XML tag or Markdown heading, and what their names say about them.

use std::ops::Range;

use foldhash::HashMap;
use spanledger_model::SegmentKind;

const MAX_LABEL_CHARACTERS: usize = 60;
/// A text with more is a list or a data file, and only its memory, examples and skills are told apart.
const MAX_NAMED_SECTIONS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PromptSection {
    pub(super) bytes: Range<usize>,
    /// `None` is the kind of the text around it.
    pub(super) kind: Option<SegmentKind>,
    pub(super) label: String,
}

/// Where sections overlap, the later in the list wins: inner elements follow outer ones.
pub(super) fn find_sections(text: &str, use_headings: bool) -> Vec<PromptSection> {
    let elements = elements(text);
    let mut outermost: Vec<&PromptSection> = Vec::new();
    // One element around everything names no section.
    for element in elements.iter().filter(|element| element.bytes.len() * 20 < text.trim().len() * 19) {
        if outermost.last().is_none_or(|last| last.bytes.end <= element.bytes.start) {
            outermost.push(element);
        }
    }
    let mut sections = if use_headings { headings(text, &outermost) } else { Vec::new() };
    let mut special = sections.clone();
    special.retain(|section| section.kind.is_some());
    sections.extend(outermost.into_iter().cloned());
    if sections.len() > MAX_NAMED_SECTIONS {
        sections.clear();
    }
    sections.extend(special);
    let mut enclosing: Option<&PromptSection> = None;
    for element in elements.iter().filter(|element| element.kind.is_some()) {
        let is_inner = enclosing.is_some_and(|outer| element.bytes.start < outer.bytes.end);
        if !is_inner {
            enclosing = Some(element);
        }
        // Each skill has a name of its own, while the items of other lists go under the list's.
        if !is_inner || element.kind == Some(SegmentKind::Skills) {
            sections.push(element.clone());
        }
    }
    sections
}

/// The elements that have both tags, in order of start.
pub(super) fn elements(text: &str) -> Vec<PromptSection> {
    let mut open: HashMap<&str, Vec<usize>> = HashMap::default();
    let mut elements = Vec::new();
    for start in memchr::memchr_iter(b'<', text.as_bytes()) {
        let is_closing = text[start..].starts_with("</");
        let rest = &text[start + 1 + usize::from(is_closing)..];
        let name_length = rest.find(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
        let (name, after_name) = rest.split_at(name_length.unwrap_or(rest.len()));
        if !name.starts_with(char::is_alphabetic) || !after_name.starts_with(['>', ' ', '\n']) {
            continue;
        }
        if !is_closing {
            open.entry(name).or_default().push(start);
        } else if let Some(opened) = open.get_mut(name).and_then(Vec::pop) {
            let bytes = opened..text.len() - after_name.len() + 1;
            let kind = kind_of(name);
            let own_name =
                name.eq_ignore_ascii_case("skill").then(|| skill_name(&text[bytes.clone()])).flatten();
            elements.push(PromptSection { bytes, kind, label: label_of(own_name.unwrap_or(name)) });
        }
    }
    elements.sort_by_key(|element| element.bytes.start);
    elements
}

fn skill_name(element: &str) -> Option<&str> {
    let head = &element[..element.floor_char_boundary(300)];
    let (_, rest) = ["name=\"", "name='", "<name>"].into_iter().find_map(|marker| head.split_once(marker))?;
    Some(rest[..rest.find(['"', '\'', '<'])?].trim())
}

/// Sections at the highest level that has two headings, and special ones at any level.
fn headings(text: &str, elements: &[&PromptSection]) -> Vec<PromptSection> {
    let mut found: Vec<(usize, usize, &str)> = Vec::new();
    let (mut position, mut is_in_code) = (0, false);
    for line in text.split_inclusive('\n') {
        is_in_code ^= line.starts_with("```");
        let level = line.bytes().take_while(|byte| *byte == b'#').count();
        if !is_in_code && (1..=4).contains(&level) && line[level..].starts_with(' ') {
            let next_element =
                elements.get(elements.partition_point(|element| element.bytes.end <= position));
            if next_element.is_none_or(|element| element.bytes.start > position) {
                found.push((position, level, line[level..].trim()));
            }
        }
        position += line.len();
    }
    let count_at = |level: usize| found.iter().filter(|heading| heading.1 <= level).count();
    let top_level = (1..=4).find(|level| count_at(*level) >= 2).unwrap_or(4);
    let mut sections = Vec::new();
    for (index, (start, level, title)) in found.iter().enumerate() {
        let kind = kind_of(title);
        if *level <= top_level || kind.is_some() {
            let next = found[index + 1..].iter().find(|heading| heading.1 <= *level.max(&top_level));
            let bytes = *start..next.map_or(text.len(), |heading| heading.0);
            sections.push(PromptSection { bytes, kind, label: label_of(title) });
        }
    }
    sections
}

/// The last word decides: `user_memory` holds memory, while "Memory rules" are instructions.
fn kind_of(name: &str) -> Option<SegmentKind> {
    let name = name.to_lowercase();
    let mut words = name.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    match words.next_back()? {
        "memory" | "memories" | "记忆" => Some(SegmentKind::Memory),
        "example" | "examples" | "shot" | "shots" | "示例" => Some(SegmentKind::Examples),
        "skill" | "skills" | "技能" => Some(SegmentKind::Skills),
        _ => None,
    }
}

fn label_of(name: &str) -> String {
    crate::wording::without_secrets(name).chars().take(MAX_LABEL_CHARACTERS).collect()
}
