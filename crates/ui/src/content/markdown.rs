//! Markdown whose HTML holds only our own tags: raw HTML is text, links go to the web, and no image is fetched.
//!
//! Models write code, paths and sums between their Markdown. So a mark counts only where it can hardly be anything
//! else, and no word or number is hidden or changed.

use std::ops::Range;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use spanledger_query::replay::is_image;

pub(super) fn to_html(source: &str) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events(source).into_iter());
    html
}

/// Markdown without its marks, which are noise on one line.
pub(crate) fn plain_words(source: &str) -> String {
    let mut words = String::new();
    for event in events(source) {
        match event {
            Event::Text(text) | Event::Code(text) => words += &text,
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Link) | Event::Start(_) => {}
            _ => words.push(' '),
        }
    }
    words
}

fn events(source: &str) -> Vec<Event<'_>> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut parser = Parser::new_ext(source, options).into_offset_iter();
    let (mut events, mut depth, mut block_end, mut text_end) = (Vec::new(), 0, 0, 0);
    while let Some((event, range)) = parser.next() {
        let written = &source[range.clone()];
        if depth == 0 {
            events.extend(passed_over(source.get(block_end..range.start).unwrap_or_default()));
            block_end = range.end;
        }
        match event {
            Event::Start(tag) if stays_as_written(source, &tag, &range) => {
                let end = (Event::End(tag.to_end()), range.clone());
                for inner in parser.by_ref() {
                    if inner == end {
                        break;
                    }
                }
                match tag {
                    Tag::Link { ref dest_url, .. } if is_web_address(dest_url) => {
                        events.extend([Event::Start(tag), Event::Text(written.into()), end.0]);
                    }
                    Tag::Table(_) => events.extend([
                        Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
                        Event::Text(written.into()),
                        Event::End(TagEnd::CodeBlock),
                    ]),
                    _ => events.push(Event::Text(written.into())),
                }
            }
            Event::Start(tag) => {
                depth += 1;
                events.push(opening(tag, written));
            }
            Event::End(tag) => {
                depth -= 1;
                events.push(closing(tag));
            }
            Event::Text(text) => {
                let was_escaped = text_end < range.start && source[..range.start].ends_with('\\');
                // A backslash is more likely a path's or a pattern's own than an escape.
                if was_escaped {
                    events.push(Event::Text("\\".into()));
                }
                events.push(Event::Text(if written.starts_with('&') { written.into() } else { text }));
                text_end = range.end;
            }
            Event::Html(text) | Event::InlineHtml(text) => events.push(Event::Text(text)),
            Event::HardBreak if written.starts_with('\\') => events.extend([Event::Text("\\".into()), event]),
            Event::SoftBreak => events.push(Event::HardBreak),
            other => events.push(other),
        }
    }
    events.extend(passed_over(source.get(block_end..).unwrap_or_default()));
    events
}

/// Between two blocks, the parser takes in the definitions of references: `[1]: https://…`.
fn passed_over(gap: &str) -> impl Iterator<Item = Event<'_>> {
    let lines = gap.lines().filter(|line| !line.trim().is_empty());
    lines.flat_map(|line| {
        [Event::Start(Tag::Paragraph), Event::Text(line.into()), Event::End(TagEnd::Paragraph)]
    })
}

fn stays_as_written(source: &str, tag: &Tag, range: &Range<usize>) -> bool {
    let written = &source[range.clone()];
    match tag {
        Tag::Link { link_type, dest_url, .. } => *link_type != LinkType::Inline || !is_web_address(dest_url),
        Tag::Image { dest_url, .. } => !is_image(dest_url),
        // The parser drops the cells that have no column.
        Tag::Table(columns) => {
            let cells = |row: &str| {
                row.replace("\\|", "").trim_matches([' ', '>', '\t']).trim_matches('|').split('|').count()
            };
            written.lines().any(|row| cells(row) > columns.len())
        }
        Tag::Emphasis | Tag::Strong | Tag::Strikethrough => {
            let is_code = |character: char| character.is_ascii_alphanumeric() || "/\\=$".contains(character);
            let is_within_a_word = source[..range.start].ends_with(|before| is_code(before) || before == '.')
                || source[range.end..].trim_start_matches('.').starts_with(is_code)
                || written.trim_end_matches(['*', '_']).ends_with(['/', '\\']);
            is_within_a_word
                || written.starts_with("__")
                || (written.starts_with('~') && !written.starts_with("~~"))
        }
        _ => false,
    }
}

fn opening<'a>(tag: Tag<'a>, written: &str) -> Event<'a> {
    Event::Start(match tag {
        Tag::HtmlBlock | Tag::CodeBlock(_) => Tag::CodeBlock(CodeBlockKind::Indented),
        // An alignment would be a `style` attribute.
        Tag::Table(columns) => Tag::Table(vec![Alignment::None; columns.len()]),
        Tag::Heading { .. } => {
            Tag::Heading { level: HeadingLevel::H4, id: None, classes: Vec::new(), attrs: Vec::new() }
        }
        Tag::Item => {
            match written.trim_start().split(['.', ')']).next().and_then(|digits| digits.parse::<u32>().ok())
            {
                Some(number) => return Event::Html(format!("<li value=\"{number}\">").into()),
                None => Tag::Item,
            }
        }
        other => other,
    })
}

fn closing(tag: TagEnd) -> Event<'static> {
    Event::End(match tag {
        TagEnd::HtmlBlock => TagEnd::CodeBlock,
        TagEnd::Heading(_) => TagEnd::Heading(HeadingLevel::H4),
        other => other,
    })
}

fn is_web_address(address: &str) -> bool {
    address.starts_with("https://") || address.starts_with("http://")
}

#[cfg(test)]
mod tests {
    use super::{plain_words, to_html};

    #[test]
    fn code_paths_and_sums_between_the_markdown_stay_as_they_are() {
        for text in [
            "Edit src/__init__.py and __main__",
            "2*3*4 and a*b*c",
            "src/*.rs and tests/*.rs",
            "Use *args and **kwargs; glob src/*.py and lib/*.py",
            r"Open C:\shop\_build\*.py now",
            "| a | b |\n|-|-|\n| `a|b` | pipe it |",
            r"C:\shop\.env, \\server and sum\(\)",
            "Write &amp; for it, in <https://example.com>",
            "about ~5~ or so",
            "See [1] and [the docs][1]. [1]: https://example.com",
        ] {
            let source = text.replace(". [1]:", ".\n\n[1]:");
            assert_eq!(plain_words(&source).trim(), text);
        }
        assert_eq!(
            plain_words("**Run** `make`, *then* これは**重要**です").trim(),
            "Run make, then これは重要です"
        );
    }

    #[test]
    fn a_list_keeps_its_numbers() {
        assert_eq!(to_html("1. a\n5. b"), "<ol>\n<li value=\"1\">a</li>\n<li value=\"5\">b</li>\n</ol>\n");
    }

    #[test]
    fn what_could_run_or_fetch_stays_text() {
        let cases = [
            ("a <b onclick=x>", "<p>a &lt;b onclick=x&gt;</p>\n"),
            ("<script>x</script>", "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>\n"),
            ("[a](JavaScript:x)", "<p>[a](JavaScript:x)</p>\n"),
            ("[a](/settings)", "<p>[a](/settings)</p>\n"),
            ("![a](https://example.com/p.png)", "<p>![a](https://example.com/p.png)</p>\n"),
            ("![a](data:image/svg+xml;base64,AA)", "<p>![a](data:image/svg+xml;base64,AA)</p>\n"),
            (
                "[**a**](https://example.com)",
                "<p><a href=\"https://example.com\"><strong>a</strong></a></p>\n",
            ),
        ];
        for (source, expected) in cases {
            assert_eq!(to_html(source), expected);
        }
    }

    #[test]
    fn a_table_has_no_inline_style() {
        let html = to_html("| a |\n|--:|\n| 1 |");
        assert!(html.contains("<td>1</td>") && !html.contains("style"), "{html}");
    }
}
