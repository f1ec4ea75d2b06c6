//! Reads and inflates a body within the limits of size, time and memory.

use std::borrow::Cow;
use std::io::Read;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::HeaderValue;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::budget::{Budget, Reservation};
use super::{Envelope, ExportError, grpc};
use crate::CollectorConfig;

const INFLATE_STEP: usize = 1 << 20;

/// As a multiple of what has come.
const TRUST_IN_LENGTH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Deflate,
    Zstd,
}

impl Compression {
    pub const ACCEPTED: &str = "gzip,zstd,deflate,identity";

    pub fn named(header: Option<&HeaderValue>) -> Result<Self, ExportError> {
        match &*header.map_or(&[][..], HeaderValue::as_bytes).trim_ascii().to_ascii_lowercase() {
            b"" | b"identity" | b"none" => Ok(Self::None),
            b"gzip" | b"x-gzip" => Ok(Self::Gzip),
            b"deflate" | b"zlib" => Ok(Self::Deflate),
            b"zstd" => Ok(Self::Zstd),
            _ => Err(ExportError::Unsupported("the compression must be gzip, zstd, deflate or none")),
        }
    }
}

pub(super) struct Received {
    pub bytes: Vec<u8>,
    memory: Reservation,
}

pub(super) async fn read(
    body: &mut Body,
    envelope: Envelope,
    config: &CollectorConfig,
    budget: &Budget,
) -> Result<Received, ExportError> {
    let max_bytes = config.max_request_bytes() + if envelope.is_grpc { grpc::PREFIX_BYTES } else { 0 };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(ExportError::too_large(config));
    }
    let stated = body.size_hint().exact().map(|length| length as usize);
    let deadline = Instant::now() + 6 * config.body_timeout();
    let mut received = Received { bytes: Vec::new(), memory: budget.reservation() };
    loop {
        let next = timeout_at(deadline.min(Instant::now() + config.body_timeout()), body.frame()).await;
        let Some(frame) = next.map_err(|_| ExportError::TooSlow)? else { return Ok(received) };
        let frame =
            frame.map_err(|_| ExportError::Invalid("the body is shorter than its declared length".into()))?;
        let Ok(chunk) = frame.into_data() else { continue };
        if received.bytes.len() + chunk.len() > max_bytes {
            return Err(ExportError::too_large(config));
        }
        let (needed, capacity) = (received.bytes.len() + chunk.len(), received.bytes.capacity());
        if needed > capacity {
            // A stated length is believed only so far, or a few idle senders could hold all the memory.
            let wanted = stated.map_or(2 * needed, |stated| stated.min(TRUST_IN_LENGTH * needed));
            let wanted = wanted.clamp(needed, max_bytes);
            if !received.memory.grow(wanted - capacity).await {
                return Err(ExportError::Busy);
            }
            received.bytes.reserve_exact(wanted - received.bytes.len());
        }
        received.bytes.extend_from_slice(&chunk);
    }
}

/// Reads what is left of a refused body for a moment. A client that is cut off while it sends sees a lost
/// connection, not our answer.
pub(super) async fn discard(mut body: Body) {
    let drain =
        async { while let Ok(Some(Ok(_))) = timeout(Duration::from_millis(250), body.frame()).await {} };
    timeout(Duration::from_secs(2), drain).await.ok();
}

/// Blocks. `reserve` is asked for the memory of the result, and may refuse it.
pub(super) fn inflate<'a>(
    body: &'a [u8],
    envelope: Envelope,
    config: &CollectorConfig,
    reserve: &mut dyn FnMut(usize) -> bool,
) -> Result<Cow<'a, [u8]>, ExportError> {
    let (bytes, compression) = if envelope.is_grpc {
        grpc::unframe(body, envelope.compression)?
    } else {
        (body, envelope.compression)
    };
    let corrupt = |error| {
        ExportError::Invalid(format!(
            "the body can't be decompressed with the encoding that its headers declare: {error}"
        ))
    };
    let mut decoder: Box<dyn Read> = match compression {
        _ if bytes.is_empty() => return Ok(bytes.into()),
        Compression::None => return reserve(bytes.len()).then_some(bytes.into()).ok_or(ExportError::Busy),
        Compression::Gzip => Box::new(MultiGzDecoder::new(bytes)),
        Compression::Deflate if has_zlib_header(bytes) => Box::new(ZlibDecoder::new(bytes)),
        Compression::Deflate => Box::new(DeflateDecoder::new(bytes)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(bytes).map_err(corrupt)?),
    };
    let mut inflated = Vec::new();
    loop {
        let count = decoder.by_ref().take(INFLATE_STEP as u64).read_to_end(&mut inflated).map_err(corrupt)?;
        if inflated.len() > config.max_request_bytes() {
            return Err(ExportError::too_large(config));
        }
        if !reserve(count) {
            return Err(ExportError::Busy);
        }
        if count < INFLATE_STEP {
            return Ok(inflated.into());
        }
    }
}

/// HTTP's `deflate` means zlib, but some clients send the bare stream.
fn has_zlib_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|header: &[u8; 2]| {
        header[0] & 0x0f == 8 && u16::from_be_bytes(*header).is_multiple_of(31)
    })
}
