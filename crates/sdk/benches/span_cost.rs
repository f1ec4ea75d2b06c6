//! What a span costs the app's thread, from its start until it is queued, with the real exporter sending to a local sink.
//! Run `cargo bench -p spanledger-sdk`. The figures are the thread's CPU time, which other load disturbs least.

use std::error::Error;
use std::hint::black_box;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use cpu_time::ThreadTime;
use serde_json::{Value, json};
use spanledger_sdk::{Api, Content, ModelSpan, Protocol, Scope, Telemetry, ToolSpan};

const ROUNDS: usize = 41;
const SPANS_PER_ROUND: u32 = 500;

fn main() -> Result<(), Box<dyn Error>> {
    let sink = TcpListener::bind("127.0.0.1:0")?;
    let endpoint = format!("http://{}", sink.local_addr()?);
    std::thread::spawn(move || sink.incoming().flatten().map(acknowledge_all).count());
    let telemetry = Telemetry::builder().endpoint(endpoint).protocol(Protocol::Http).init()?;

    let (request, response) = exchange();
    let tool = || {
        ToolSpan::start("read_file")
            .call_id("call_1")
            .arguments(r#"{"path":"a.rs"}"#)
            .end_with("fn main() {}")
    };
    let model = || ModelSpan::start(Api::Anthropic, black_box(&request)).end_with(black_box(&response));
    println!("{:<36} {:>10} {:>10}", "µs of thread CPU per span", "median", "worst");
    measure(&telemetry, "tool call, no content", Content::off(), tool);
    measure(&telemetry, "model call, no content", Content::off(), model);
    measure(
        &telemetry,
        &format!("model call, {} kB prompt", request.to_string().len() / 1000),
        Content::full(),
        model,
    );

    let stats = telemetry.shutdown(Duration::from_secs(60));
    // A dropped or trimmed span would be cheaper than a real one.
    if stats.dropped + stats.trimmed > 0 {
        return Err(format!("the figures are void: {stats:?}").into());
    }
    println!("{} spans exported; median and worst of {ROUNDS} rounds", stats.exported);
    Ok(())
}

fn measure(telemetry: &Telemetry, name: &str, content: Content, span: impl Fn()) {
    let scope = Scope::current().session("session-7").user("user-42").content(content);
    let round = |_| {
        let start = ThreadTime::now();
        scope.run_sync(|| (0..SPANS_PER_ROUND).for_each(|_| span()));
        let micros = (start.elapsed() / SPANS_PER_ROUND).as_secs_f64() * 1e6;
        telemetry.flush(Duration::from_secs(60));
        micros
    };
    let mut rounds: Vec<f64> = (0..ROUNDS).map(round).collect();
    rounds.sort_by(f64::total_cmp);
    println!("{name:<36} {:>10.1} {:>10.1}", rounds[ROUNDS / 2], rounds[ROUNDS - 1]);
}

fn exchange() -> (Value, Value) {
    let text = |bytes: usize| "Some words of a prompt.\n".repeat(bytes / 24);
    let message = |index: usize| json!({"role": if index.is_multiple_of(2) { "user" } else { "assistant" }, "content": text(1500)});
    let request = json!({
        "model": "claude-sonnet-4-5", "max_tokens": 1024, "temperature": 0.2,
        "system": text(6000), "messages": (0..15).map(message).collect::<Value>(),
    });
    let response = json!({
        "id": "msg_1", "model": "claude-sonnet-4-5-20250929", "stop_reason": "end_turn",
        "content": [{"type": "text", "text": text(500)}],
        "usage": {"input_tokens": 400, "cache_read_input_tokens": 6000, "cache_creation_input_tokens": 0, "output_tokens": 120},
    });
    (request, response)
}

fn acknowledge_all(connection: TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(&connection);
    let (mut line, mut length) = (String::new(), 0);
    while reader.read_line(&mut line)? > 0 {
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            io::copy(&mut reader.by_ref().take(length), &mut io::sink())?;
            (&connection).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
        }
        line.clear();
    }
    Ok(())
}
