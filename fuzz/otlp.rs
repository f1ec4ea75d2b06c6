//! Takes a request through the decoders, the dialects and the ledger, and checks that the books balance.

#![cfg_attr(feature = "link", no_main)]

mod books;

use spanledger_collector::{Encoding, decode_saved};

libfuzzer_sys::fuzz_target!(|request: &[u8]| {
    let encoding = if request.starts_with(b"{") { Encoding::Json } else { Encoding::Protobuf };
    for (_, decoded) in decode_saved(request, encoding).unwrap_or_default() {
        books::settle(decoded.spans);
    }
});

#[cfg(not(feature = "link"))]
fn main() {
    eprintln!("Run this with scripts/fuzz.");
}
