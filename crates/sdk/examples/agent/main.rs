//! A small support agent, traced. It exports to where the `OTEL_*` variables say.
//!
//! ```sh
//! cargo run -p spanledger-sdk --example agent                           # a scripted provider; needs no key
//! cargo run -p spanledger-sdk --example agent https://api.openai.com/v1 gpt-4o-mini   # uses OPENAI_API_KEY
//! ```

mod agent;
mod provider;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use provider::Provider;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), agent::Error> {
    let telemetry = spanledger_sdk::init()?;
    let mut arguments = std::env::args().skip(1);
    let provider = match arguments.next() {
        Some(base_url) => Provider::remote(&base_url, std::env::var("OPENAI_API_KEY").ok())?,
        None => Provider::scripted(),
    };
    let model = arguments.next().unwrap_or_else(|| "gpt-4o-mini".into());
    let session = format!("sdk-example-{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());

    println!("{}", agent::converse(&provider, &model, &session).await?);

    let stats = telemetry.shutdown(Duration::from_secs(5));
    println!("Session {session}: {} spans exported, {} dropped.", stats.exported, stats.dropped);
    Ok(())
}
