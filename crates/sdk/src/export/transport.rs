use std::sync::Arc;
use std::time::Duration;

use opentelemetry_otlp::{RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use super::{InitError, Protocol};

pub(super) struct Transport {
    pub protocol: Protocol,
    /// Where it is `None`, the exporter reads the environment.
    pub endpoint: Option<String>,
    pub headers: Vec<(String, String)>,
    /// For one batch, with all its attempts.
    pub timeout: Duration,
}

impl Transport {
    /// Must be called within the runtime that will drive the exporter.
    pub fn into_exporter(self) -> Result<SpanExporter, InitError> {
        if self
            .endpoint
            .as_ref()
            .is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://"))
        {
            return Err(InitError("the endpoint must start with http:// or https://".into()));
        }
        match self.protocol {
            Protocol::Http => self.http(),
            Protocol::Grpc => self.grpc(),
        }
    }

    fn http(self) -> Result<SpanExporter, InitError> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls_config().map_err(failed)?)
            .default_headers(self.header_map()?)
            .timeout(self.timeout)
            .build()
            .map_err(failed)?;
        let mut builder = SpanExporter::builder()
            .with_http()
            .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
            .with_http_client(client)
            .with_timeout(self.timeout)
            .with_retry_policy(retry_until_timeout());
        if let Some(url) = &self.endpoint {
            let base = url.trim_end_matches('/').trim_end_matches("/v1/traces");
            builder = builder.with_endpoint(format!("{base}/v1/traces"));
        }
        builder.build().map_err(failed)
    }

    #[cfg(feature = "grpc")]
    fn grpc(self) -> Result<SpanExporter, InitError> {
        use opentelemetry_otlp::{WithTonicConfig, tonic_types};

        let mut builder = SpanExporter::builder()
            .with_tonic()
            .with_protocol(opentelemetry_otlp::Protocol::Grpc)
            .with_metadata(tonic_types::metadata::MetadataMap::from_headers(self.header_map()?))
            .with_timeout(self.timeout)
            .with_retry_policy(retry_until_timeout());
        let variable = |name| std::env::var(name).ok().filter(|url: &String| !url.is_empty());
        let from_environment =
            || variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
        if self.endpoint.clone().or_else(from_environment).is_some_and(|url| url.starts_with("https://")) {
            #[cfg(not(feature = "grpc-tls"))]
            return Err(InitError(
                "gRPC to an https endpoint needs the `grpc-tls` feature of spanledger-sdk".into(),
            ));
            #[cfg(feature = "grpc-tls")]
            {
                builder = builder
                    .with_tls_config(tonic_types::transport::ClientTlsConfig::new().with_enabled_roots());
            }
        }
        if let Some(url) = self.endpoint {
            builder = builder.with_endpoint(url);
        }
        builder.build().map_err(failed)
    }

    #[cfg(not(feature = "grpc"))]
    fn grpc(self) -> Result<SpanExporter, InitError> {
        Err(InitError(
            "gRPC needs the `grpc` feature of spanledger-sdk; turn it on, or use http/protobuf".into(),
        ))
    }

    fn header_map(&self) -> Result<HeaderMap, InitError> {
        let header = |(name, value): &(String, String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            header.ok_or_else(|| {
                InitError(format!("the header {name:?} has a character that HTTP does not allow"))
            })
        };
        self.headers.iter().map(header).collect()
    }
}

fn retry_until_timeout() -> RetryPolicy {
    RetryPolicy::recommended().with_max_retries(usize::MAX)
}

/// Names its own cryptography, because installing a process-wide default is the app's business.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
fn tls_config() -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    // A container with no root certificates trusts nobody, but can still use plain HTTP.
    let verified = builder.clone().with_platform_verifier();
    Ok(verified
        .unwrap_or_else(|_| builder.with_root_certificates(RootCertStore::empty()))
        .with_no_client_auth())
}

pub(super) fn failed(error: impl std::error::Error) -> InitError {
    InitError(error.to_string())
}
