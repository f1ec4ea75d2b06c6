//! Takes the vocabularies out of `bpe-openai`. Its own tables add 70 MB to a binary and 120 MB to a process.

use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::env::var("OUT_DIR")?;
    for (name, tokenizer) in
        [("o200k_base", bpe_openai::o200k_base()), ("cl100k_base", bpe_openai::cl100k_base())]
    {
        let mut listing = Vec::new();
        for rank in 0..u32::try_from(tokenizer.bpe.num_tokens())? {
            let token = tokenizer.bpe.token_bytes(rank);
            listing.push(u8::try_from(token.len())?);
            listing.extend(token);
        }
        std::fs::write(Path::new(&folder).join(name), listing)?;
    }
    Ok(())
}
