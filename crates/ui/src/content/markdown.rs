//! Markdown whose HTML holds only our own tags: raw HTML is text, links go to the web, and no image is fetched.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use spanledger_query::replay::is_image;

pub(super) fn to_html(source: &str) -> String {
    // What closes each link or image that is open.
    let mut closers: Vec<Event> = Vec::new();
    let events =
        Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| {
            match event {
                Event::Start(Tag::Link { ref dest_url, .. }) if is_web_address(dest_url) => {
                    closers.push(Event::End(TagEnd::Link));
                    event
                }
                Event::Start(Tag::Image { ref dest_url, .. }) if is_image(dest_url) => {
                    closers.push(Event::End(TagEnd::Image));
                    event
                }
                Event::Start(Tag::Link { dest_url, .. }) => {
                    closers.push(Event::Text(format!("]({dest_url})").into()));
                    Event::Text("[".into())
                }
                Event::Start(Tag::Image { dest_url, .. }) => {
                    closers.push(Event::Text(format!("]({dest_url})").into()));
                    Event::Text("![".into())
                }
                Event::End(TagEnd::Link | TagEnd::Image) => closers.pop().unwrap_or(Event::SoftBreak),
                other => without_markup(other),
            }
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

fn without_markup(event: Event) -> Event {
    match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        // An alignment would be a `style` attribute.
        Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
        Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
            level: HeadingLevel::H4,
            id: None,
            classes: Vec::new(),
            attrs: Vec::new(),
        }),
        Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
        Event::SoftBreak => Event::HardBreak,
        other => other,
    }
}

fn is_web_address(address: &str) -> bool {
    address.starts_with("https://") || address.starts_with("http://")
}

#[cfg(test)]
mod tests {
    use super::to_html;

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
