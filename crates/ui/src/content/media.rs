//! Images and other media. Only those that we store are shown, so that a page fetches nothing from elsewhere.

use leptos::prelude::*;
use spanledger_model::MediaReference;
use spanledger_query::replay::{Passage, image_type};

use super::{Style, passage, plain_text_link};
use crate::widgets::{self, div, span};
use crate::{Page, format};

const MAX_SHOWN: usize = 20;

pub(super) fn block(page: &Page, content: &Passage) -> AnyView {
    if let Some(reference) = content.text.as_deref().and_then(MediaReference::parse) {
        return uploaded(page, reference);
    }
    let Some(address) = content.text.as_deref().filter(|text| text.starts_with("data:")) else {
        return div("passage", [span("muted", "Not fetched:"), passage(page, content, Style::Exact)]);
    };
    let whole = plain_text_link(page, content.hash);
    let label = format!(
        "{}, {} as text",
        format::excerpt(address[5..].split([';', ',']).next().unwrap_or_default(), 60),
        format::bytes(content.end as u64)
    );
    let image = spanledger_query::replay::is_image(address).then(|| {
        view! { <img src=whole.clone().segment("image").href() alt="An image in the message" loading="lazy"/> }.into_any()
    });
    div("passage media", image.into_iter().chain([widgets::link("", &whole, label)]))
}

/// Those that a text names, such as a tool's result.
pub(crate) fn named_in(page: &Page, text: &str) -> Vec<AnyView> {
    let mut distinct: Vec<MediaReference> = Vec::new();
    for reference in MediaReference::find_all(text) {
        if distinct.len() < MAX_SHOWN && distinct.iter().all(|other| other.id != reference.id) {
            distinct.push(reference);
        }
    }
    distinct.into_iter().map(|reference| uploaded(page, reference)).collect()
}

fn uploaded(page: &Page, reference: MediaReference) -> AnyView {
    let address = page.link("/api/v1/media").segment(reference.id);
    let image = image_type(reference.content_type).map(|_| {
        view! { <img src=address.href() alt="An uploaded image. If it does not show, it never arrived or is no longer kept." loading="lazy"/> }.into_any()
    });
    let label = format!("{}, uploaded", format::excerpt(reference.content_type, 60));
    div("passage media", image.into_iter().chain([widgets::link("", &address, label)]))
}
