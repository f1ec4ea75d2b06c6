use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};

use super::{InitError, Protocol};

pub(super) struct Transport {
    pub protocol: Protocol,
    /// The full URL. Where it is `None`, the exporter uses its protocol's port on localhost.
    pub endpoint: Option<String>,
    pub headers: Vec<(String, String)>,
    /// For one batch, with all its attempts.
    pub timeout: Duration,
}

impl Transport {
    /// Must be called within the runtime that will drive the exporter.
    pub fn into_exporter(self) -> Result<SpanExporter, InitError> {
        let has_scheme = |scheme| self.endpoint.as_ref().is_some_and(|url| url.starts_with(scheme));
        let uses_tls = has_scheme("https://");
        if self.endpoint.is_some() && !uses_tls && !has_scheme("http://") {
            return Err(InitError("the endpoint must start with http:// or https://".into()));
        }
        if uses_tls && !cfg!(feature = "tls-ring") {
            return Err(InitError("an https endpoint needs the `tls-ring` feature of spanledger-sdk".into()));
        }
        let headers = self.header_map()?;
        match self.protocol {
            Protocol::Http => self.http(uses_tls),
            Protocol::Grpc => self.grpc(uses_tls, headers),
        }
    }

    fn http(self, uses_tls: bool) -> Result<SpanExporter, InitError> {
        let builder = SpanExporter::builder()
            .with_http()
            .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
            .with_endpoint(self.endpoint.unwrap_or_default())
            .with_headers(self.headers.into_iter().collect())
            .with_timeout(self.timeout)
            .with_retry_policy(retry_until_timeout());
        let builder = match uses_tls {
            #[cfg(feature = "tls-ring")]
            true => builder.with_http_client(https_client(self.timeout)?),
            _ => builder.with_http_client(HyperClient::with_default_connector(self.timeout, None)),
        };
        builder.build().map_err(failed)
    }

    #[cfg(feature = "grpc")]
    fn grpc(self, uses_tls: bool, headers: HeaderMap) -> Result<SpanExporter, InitError> {
        use opentelemetry_otlp::{WithTonicConfig, tonic_types};

        let builder = SpanExporter::builder()
            .with_tonic()
            .with_protocol(opentelemetry_otlp::Protocol::Grpc)
            .with_endpoint(self.endpoint.unwrap_or_default())
            .with_metadata(tonic_types::metadata::MetadataMap::from_headers(headers))
            .with_timeout(self.timeout)
            .with_retry_policy(retry_until_timeout());
        let exporter = match uses_tls {
            #[cfg(feature = "tls-ring")]
            true => builder
                .with_tls_config(tonic_types::transport::ClientTlsConfig::new().with_native_roots())
                .build(),
            _ => builder.build(),
        };
        exporter.map_err(failed)
    }

    #[cfg(not(feature = "grpc"))]
    fn grpc(self, _uses_tls: bool, _headers: HeaderMap) -> Result<SpanExporter, InitError> {
        Err(InitError(
            "gRPC needs the `grpc` feature of spanledger-sdk; turn it on, or use http/protobuf".into(),
        ))
    }

    /// The exporter would skip a bad header in silence.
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

/// Follows the app's choice of cryptography, and installs none for it.
#[cfg(feature = "tls-ring")]
pub(crate) fn https_client(
    timeout: Duration,
) -> Result<impl opentelemetry_http::HttpClient + 'static, InitError> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
    let ring = || rustls::crypto::ring::default_provider().into();
    let provider = rustls::crypto::CryptoProvider::get_default().cloned().unwrap_or_else(ring);
    let builder = hyper_rustls::HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider)
        .map_err(failed)?;
    Ok(HyperClient::new(builder.https_only().enable_http1().build(), timeout, None))
}

pub(super) fn failed(error: impl std::error::Error) -> InitError {
    InitError(error.to_string())
}
