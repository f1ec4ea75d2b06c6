//! OTLP over HTTP and gRPC, from good clients and bad.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use flate2::write::{DeflateEncoder, ZlibEncoder};
use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, Tracer, TracerProvider};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_client::MetricsServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prost::Message;
use reqwest::{Method, Response};
use serde_json::{Value, json};
use spanledger_collector::{Encoding, decode_logs, encode_logs};
use tonic::Code;
use tonic::codec::CompressionEncoding;

use crate::support::wire::{gzip, json_body, protobuf_body, usage_log, zstd};
use crate::support::{Client, Server, SpanBuilder, chat, project, span};

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

fn call(id: u64) -> SpanBuilder {
    chat(1, id, "gpt-4o", 100, 10)
}

async fn post(
    client: &Client,
    content_type: &str,
    compression: &str,
    body: impl Into<reqwest::Body>,
) -> Response {
    let request = client.request(Method::POST, "/v1/traces").header("content-type", content_type);
    request.header("content-encoding", compression).body(body).send().await.unwrap()
}

async fn assert_refused(response: Response, status: u16, cause: &str) {
    assert_eq!(response.status(), status);
    let message = if response.headers()["content-type"] == PROTOBUF {
        tonic_types::Status::decode(response.bytes().await.unwrap()).unwrap().message
    } else {
        response.json::<Value>().await.unwrap()["message"].to_string()
    };
    assert!(message.contains(cause), "{message}");
}

fn grpc_request<T>(client: &Client, message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("x-spanledger-project", client.project.parse().unwrap());
    request
}

async fn grpc_export(
    client: &Client,
    compression: Option<CompressionEncoding>,
    spans: ExportTraceServiceRequest,
) -> Result<ExportTraceServiceResponse, tonic::Status> {
    let service = TraceServiceClient::connect(client.grpc_url.clone()).await.unwrap();
    let mut service = compression.into_iter().fold(service, TraceServiceClient::send_compressed);
    Ok(service.export(grpc_request(client, spans)).await?.into_inner())
}

fn message(spans: &[SpanBuilder]) -> ExportTraceServiceRequest {
    ExportTraceServiceRequest::decode(&protobuf_body(spans)[..]).unwrap()
}

fn compress(name: &str, body: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    let level = flate2::Compression::fast();
    match name {
        "gzip" => return gzip(body),
        "x-gzip" => return [gzip(&body[..20]), gzip(&body[20..])].concat(),
        "zstd" => return zstd(body),
        "deflate" => ZlibEncoder::new(&mut compressed, level).write_all(body).unwrap(),
        "Deflate" => DeflateEncoder::new(&mut compressed, level).write_all(body).unwrap(),
        _ => return body.to_vec(),
    }
    compressed
}

#[tokio::test]
async fn every_encoding_and_transport_joins_one_trace() {
    let client = project();
    let mut ids = 1..;
    let mut next = || [call(ids.next().unwrap())];
    // `x-gzip` is sent in two members, and `Deflate` without zlib's header.
    for compression in ["identity", "gzip", "x-gzip", "zstd", "deflate", "Deflate"] {
        let json = post(
            &client,
            "application/json; charset=utf-8",
            compression,
            compress(compression, &json_body(&next())),
        )
        .await;
        assert_eq!((json.status().as_u16(), json.text().await.unwrap().as_str()), (200, "{}"));
        let protobuf =
            post(&client, PROTOBUF, compression, compress(compression, &protobuf_body(&next()))).await;
        assert_eq!(protobuf.headers()["content-type"], PROTOBUF);
        assert_eq!((protobuf.status().as_u16(), protobuf.content_length()), (200, Some(0)));
    }
    let chunks: Vec<std::io::Result<Vec<u8>>> =
        protobuf_body(&next()).chunks(7).map(|chunk| Ok(chunk.to_vec())).collect();
    let chunked = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
    assert_eq!(post(&client, PROTOBUF, "identity", chunked).await.status(), 200);
    assert_eq!(
        client.export("/api/public/otel/v1/traces", PROTOBUF, protobuf_body(&next())).await.status(),
        200
    );
    for compression in [None, Some(CompressionEncoding::Gzip), Some(CompressionEncoding::Zstd)] {
        assert_eq!(grpc_export(&client, compression, message(&next())).await.unwrap().partial_success, None);
    }
    let totals = &client.trace(1).await["totals"];
    assert_eq!((&totals["spans"], &totals["usage"]["input_tokens"]), (&json!(17), &json!(1700)));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stock_exporter_works_over_http_and_grpc() {
    let client = project();
    let (url, grpc_url) = (format!("{}/v1/traces", client.url), client.grpc_url.clone());
    let resource = Resource::builder()
        .with_attribute(KeyValue::new("spanledger.project", client.project.clone()))
        .build();
    let export = move || {
        let http_client = HyperClient::with_default_connector(Duration::from_secs(10), None);
        let http =
            SpanExporter::builder().with_http().with_http_client(http_client).with_endpoint(url).build();
        [http, SpanExporter::builder().with_tonic().with_endpoint(grpc_url).build()].map(|exporter| {
            let provider = SdkTracerProvider::builder().with_resource(resource.clone());
            let provider = provider.with_simple_exporter(exporter.unwrap()).build();
            let mut span = provider.tracer("stock").start("chat");
            span.set_attributes([
                KeyValue::new("gen_ai.operation.name", "chat"),
                KeyValue::new("gen_ai.usage.input_tokens", 42),
            ]);
            span.end();
            provider.shutdown().unwrap();
            u128::from_be_bytes(span.span_context().trace_id().to_bytes())
        })
    };
    for trace in spanledger_cpu::compute(export).await.unwrap() {
        assert_eq!(client.trace(trace).await["totals"]["usage"]["input_tokens"], 42);
    }
}

#[tokio::test]
async fn logs_are_stored_and_metrics_get_a_warning() {
    let client = project();
    assert_eq!(client.export("/v1/logs", JSON, usage_log(1)).await.status(), 200);
    let records = decode_logs(&usage_log(2), Encoding::Json).unwrap().spans;
    let logs = ExportLogsServiceRequest::decode(&encode_logs(&records, Encoding::Protobuf)[..]).unwrap();
    let mut service = LogsServiceClient::connect(client.grpc_url.clone()).await.unwrap();
    service.export(grpc_request(&client, logs)).await.unwrap();
    assert_eq!(client.session("logged").await["totals"]["model_calls"], 2);

    let answer: Value = client.export("/v1/metrics", JSON, b"{}".into()).await.json().await.unwrap();
    assert_eq!(answer["partialSuccess"]["rejectedDataPoints"], "0");
    let mut service = MetricsServiceClient::connect(client.grpc_url.clone()).await.unwrap();
    let answer = service.export(ExportMetricsServiceRequest::default()).await.unwrap().into_inner();
    assert!(answer.partial_success.unwrap().error_message.contains("does not store metrics"));
}

#[tokio::test]
async fn a_bad_span_or_value_costs_nothing_else() {
    let client = project();
    let mut no_id = call(9);
    no_id.json["spanId"] = "oops".into();
    let odd = span(1, 2)
        .with("gen_ai.operation.name", "chat")
        .with("gen_ai.usage.input_tokens", "NAN")
        .with("deep", "DEEP");
    let deep = format!("{}{{}}{}", r#"{"arrayValue":{"values":["#.repeat(50_000), "]}}".repeat(50_000));
    let body = String::from_utf8(json_body(&[call(1), no_id, odd.named("CUT")])).unwrap();
    let body = body.replace("CUT", r"cut \ud83d").replace(r#"{"stringValue":"DEEP"}"#, &deep);
    let body = body.replace(r#"{"stringValue":"NAN"}"#, r#"{"doubleValue":"NaN"}"#);
    let answer: Value = client.export("/v1/traces", JSON, body.into()).await.json().await.unwrap();
    assert_eq!(answer["partialSuccess"]["rejectedSpans"], "1");
    assert!(answer["partialSuccess"]["errorMessage"].as_str().unwrap().contains("64 levels"));

    let mut spans = message(&[call(3), call(4)]);
    spans.resource_spans[0].scope_spans[0].spans[1].trace_id = vec![0; 16];
    assert_eq!(grpc_export(&client, None, spans).await.unwrap().partial_success.unwrap().rejected_spans, 1);

    let trace = client.trace(1).await;
    assert_eq!(
        (&trace["totals"]["spans"], &trace["totals"]["usage"]["input_tokens"]),
        (&json!(3), &json!(200))
    );
    assert_eq!(trace["spans"][1]["name"], "cut \u{fffd}");
}

#[tokio::test]
async fn bad_requests_get_their_status_and_cause() {
    let client = project();
    let whole = protobuf_body(&[call(1)]);
    assert_refused(post(&client, PROTOBUF, "", whole[..40].to_vec()).await, 400, "is truncated").await;
    assert_refused(post(&client, JSON, "", "{\"resourceSpans\": [}").await, 400, "at byte 19").await;
    assert_refused(post(&client, JSON, "", "[".repeat(100_000)).await, 400, "expected an object").await;
    assert_refused(post(&client, PROTOBUF, "gzip", whole.clone()).await, 400, "can't be decompressed").await;
    assert_refused(
        post(&client, PROTOBUF, "gzip", gzip(&whole)[..40].to_vec()).await,
        400,
        "can't be decompressed",
    )
    .await;
    assert_refused(post(&client, PROTOBUF, "br", whole.clone()).await, 415, "gzip, zstd").await;
    assert_refused(post(&client, "text/plain", "", "{}").await, 415, "Content-Type").await;
    let misnamed = Client { project: "x".repeat(201), ..client.clone() };
    assert_refused(post(&misnamed, PROTOBUF, "", whole).await, 400, "x-spanledger-project").await;
    assert_eq!(client.request(Method::GET, "/v1/traces").send().await.unwrap().status(), 405);
    for (content_type, body) in [(PROTOBUF, ""), (JSON, ""), (JSON, "{}")] {
        assert_eq!(post(&client, content_type, "", body).await.status(), 200);
    }
    client.send(&[call(2)]).await;
    assert_eq!(client.trace(1).await["totals"]["spans"], 1);
}

#[tokio::test]
async fn the_default_cap_counts_inflated_bytes() {
    let client = project();
    let mebibyte = vec![b' '; 1 << 20];
    for (name, member) in [("gzip", gzip(&mebibyte)), ("zstd", zstd(&mebibyte))] {
        assert_refused(post(&client, JSON, name, member.repeat(1_000)).await, 413, "64 MiB").await;
    }
    let empty_spans =
        format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{}{{}}]}}]}}]}}"#, "{},".repeat(200_000));
    assert_refused(post(&client, JSON, "", empty_spans).await, 413, "too many spans").await;
    // Above the 4 MiB at which gRPC libraries stop.
    grpc_export(&client, None, message(&[call(1).with("note", "word ".repeat(1 << 20))])).await.unwrap();
    assert_eq!(client.trace(1).await["totals"]["spans"], 1);
}

/// Sends the headers and the start of a body, and no more.
fn begin_request(client: &Client, length: u64) -> TcpStream {
    let host = client.url.trim_start_matches("http://");
    let mut stream = TcpStream::connect(host).unwrap();
    let head = format!(
        "POST /v1/traces HTTP/1.1\r\nHost: {host}\r\nContent-Type: {JSON}\r\nContent-Length: {length}\r\n\r\n{{"
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

fn status_line(mut stream: &TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line).into()
}

#[tokio::test]
async fn slow_and_oversized_requests_are_refused_while_others_go_on() {
    let server =
        Server::with_config("[ingest]\nmax_request_mib = 1\nmemory_budget_mib = 4\nbody_timeout_seconds = 1");
    let client = server.client("limits");
    let stalled: Vec<TcpStream> = (0..50).map(|_| begin_request(&client, 1 << 20)).collect();
    let mut exactly_the_cap = json_body(&[call(1)]);
    exactly_the_cap.resize(1 << 20, b' ');
    assert_eq!(post(&client, JSON, "", exactly_the_cap.clone()).await.status(), 200);
    assert!(stalled.iter().all(|stream| status_line(stream) == "HTTP/1.1 408"));

    let dripping = begin_request(&client, 1000);
    let mut writer = dripping.try_clone().unwrap();
    std::thread::spawn(move || {
        while writer.write_all(b" ").is_ok() {
            std::thread::sleep(Duration::from_millis(400));
        }
    });
    assert_eq!(status_line(&dripping), "HTTP/1.1 408");
    assert_eq!(status_line(&begin_request(&client, 1 << 40)), "HTTP/1.1 413");

    let one_more = [exactly_the_cap, b" ".into()].concat();
    assert_refused(post(&client, JSON, "gzip", gzip(&one_more)).await, 413, "1 MiB").await;
    let chunked = reqwest::Body::wrap_stream(futures_util::stream::iter([std::io::Result::Ok(one_more)]));
    assert_refused(post(&client, JSON, "", chunked).await, 413, "1 MiB").await;
    for compression in [None, Some(CompressionEncoding::Zstd)] {
        let refusal =
            grpc_export(&client, compression, message(&[call(2).with("note", "x".repeat(1 << 20))])).await;
        assert_eq!(refusal.unwrap_err().code(), Code::ResourceExhausted);
    }
    assert_eq!(client.trace(1).await["totals"]["spans"], 1);
}
