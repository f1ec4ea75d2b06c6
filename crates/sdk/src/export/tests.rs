use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, Tracer, TracerProvider};
use opentelemetry_sdk::trace::SdkTracerProvider;

use super::queue::{MAX_QUEUE_BYTES, MAX_SPAN_BYTES};
use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn build(
    builder: TelemetryBuilder,
    variables: &[(&str, &str)],
) -> Result<(Telemetry, Option<SdkTracerProvider>), InitError> {
    builder.build(&|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

/// Settings that point at a server which answers nothing until somebody accepts from it.
fn listener() -> (TcpListener, TelemetryBuilder) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let builder = Telemetry::builder().endpoint(format!("http://{}/", listener.local_addr().unwrap()));
    (listener, builder)
}

/// Answers one request with each status, and reports the requests.
fn serve(listener: TcpListener, statuses: &'static [u16]) -> Receiver<String> {
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for (status, connection) in statuses.iter().zip(listener.incoming()) {
            let mut reader = BufReader::new(connection.unwrap());
            let mut head = String::new();
            while reader.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            reader.read_exact(&mut body).unwrap();
            sender.send(head + &String::from_utf8_lossy(&body)).unwrap();
            write!(reader.get_mut(), "HTTP/1.1 {status} -\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .unwrap();
        }
    });
    requests
}

fn emit(provider: &Option<SdkTracerProvider>, spans: usize, content_bytes: usize) {
    let content: std::sync::Arc<str> = "a".repeat(content_bytes).into();
    for _ in 0..spans {
        let mut span = provider.as_ref().unwrap().tracer("test").start("probe");
        span.set_attributes([KeyValue::new("content", content.clone()), KeyValue::new("input_tokens", 7)]);
    }
}

#[test]
fn dropping_the_handle_delivers_the_queue_through_a_busy_spell() {
    let (listener, builder) = listener();
    let requests = serve(listener, &[503, 200]);
    let builder = builder.service_name("shop").header("authorization", "Bearer k");
    let (telemetry, provider) = build(builder, &[("OTEL_BSP_SCHEDULE_DELAY", "600000")]).unwrap();
    emit(&provider, 3, 10);
    let queue = telemetry.queue.clone();
    drop(telemetry);
    assert_eq!(queue.stats(), Stats { exported: 3, ..Stats::default() });
    let request = requests.iter().nth(1).unwrap();
    assert!(
        request.starts_with("POST /v1/traces ") && request.contains("Bearer k") && request.contains("shop")
    );
}

#[test]
fn a_refusal_is_counted_and_explained_and_the_export_goes_on() {
    let (listener, builder) = listener();
    let _requests = serve(listener, &[401, 200]);
    let (telemetry, provider) = build(builder, &[("OTEL_BSP_SCHEDULE_DELAY", "600000")]).unwrap();
    emit(&provider, 2, 10);
    assert!(telemetry.flush(PATIENCE).last_error.unwrap().contains("401"));
    emit(&provider, 1, 10);
    let stats = telemetry.shutdown(PATIENCE);
    assert_eq!((stats.dropped, stats.exported), (2, 1));
}

#[test]
fn a_silent_server_fills_the_queue_and_no_more() {
    let protocols = [Protocol::Http].into_iter().chain(cfg!(feature = "grpc").then_some(Protocol::Grpc));
    for protocol in protocols {
        let (_silent, builder) = listener();
        let variables = [("OTEL_BSP_MAX_QUEUE_SIZE", "100"), ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")];
        let (telemetry, provider) = build(builder.protocol(protocol), &variables).unwrap();
        emit(&provider, 1000, 10);
        assert_eq!(telemetry.stats(), Stats { queued: 100, dropped: 900, ..Stats::default() });
        let stats = telemetry.shutdown(Duration::from_millis(20));
        assert_eq!((stats.queued, stats.dropped, stats.last_error.is_some()), (0, 1000, true));
    }
}

#[test]
fn a_full_queue_gives_up_content_before_spans() {
    let (_silent, builder) = listener();
    let (telemetry, provider) = build(builder, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")]).unwrap();
    emit(&provider, 2 * (MAX_QUEUE_BYTES >> 20), 1 << 20);
    assert_eq!(telemetry.stats(), Stats { queued: 128, trimmed: 128 - 47, ..Stats::default() });
    telemetry.shutdown(Duration::ZERO);
}

#[test]
fn a_huge_span_arrives_without_its_content() {
    let (listener, builder) = listener();
    let requests = serve(listener, &[200]);
    let (telemetry, provider) = build(builder, &[]).unwrap();
    emit(&provider, 1, MAX_SPAN_BYTES);
    assert_eq!(telemetry.shutdown(PATIENCE), Stats { exported: 1, trimmed: 1, ..Stats::default() });
    let request = requests.recv().unwrap();
    assert!(request.contains("input_tokens") && request.len() < 2000);
}

#[test]
fn a_bad_setting_is_named() {
    let error = |builder, variables: &[_]| build(builder, variables).unwrap_err().to_string();
    for name in ["OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_EXPORTER_OTLP_TIMEOUT"] {
        assert!(error(listener().1, &[(name, "0")]).contains(name));
    }
    assert!(error(listener().1.header("x-key", "a\nb"), &[]).contains("x-key"));
    assert!(error(Telemetry::builder().endpoint("nowhere"), &[]).contains("http://"));
}

#[test]
fn the_environment_can_turn_tracing_off() {
    assert!(build(listener().1, &[("OTEL_SDK_DISABLED", "TRUE")]).unwrap().1.is_none());
    assert!(build(listener().1, &[("OTEL_TRACES_EXPORTER", "none")]).unwrap().1.is_none());
}

#[test]
fn the_environment_gives_a_base_or_a_full_url() {
    let cases = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/otlp/v1/traces "),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/otlp "),
    ];
    for (name, path) in cases {
        let listener = listener().0;
        let url = format!("http://{}/otlp", listener.local_addr().unwrap());
        let requests = serve(listener, &[200]);
        let (telemetry, provider) = build(Telemetry::builder(), &[(name, &url)]).unwrap();
        emit(&provider, 1, 10);
        assert_eq!(telemetry.shutdown(PATIENCE).exported, 1);
        assert!(requests.recv().unwrap().starts_with(&format!("POST {path}")));
    }
}
