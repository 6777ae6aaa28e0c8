//! Reads the body of a request, within a limit, and decompresses it.

use std::{io::Read, time::Duration};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use hyper::{
    HeaderMap,
    body::{Bytes, Incoming},
    header::CONTENT_ENCODING,
};

use crate::{
    Error, ErrorKind, Result,
    net::serving::{self, BodyFault},
};

/// How long a client may take to send its body. It is the default timeout of OpenAI's SDKs.
pub(super) const BODY_TIMEOUT: Duration = Duration::from_secs(600);

fn too_large(bytes_max: u64) -> Error {
    Error::new(ErrorKind::OverLimit, format!("the request passes {bytes_max} bytes"))
        .with_hint("send less, or raise --body-bytes")
}

pub(super) async fn read(body: &mut Incoming, bytes_max: u64) -> Result<Bytes> {
    serving::read_body(body, bytes_max as usize, BODY_TIMEOUT).await.map_err(|fault| match fault {
        BodyFault::TooLarge => too_large(bytes_max),
        BodyFault::BrokeOff | BodyFault::TimedOut => {
            Error::new(ErrorKind::Request, "the request's body did not arrive whole").with_hint("send it again")
        }
    })
}

/// The limit applies again, since a small body can hold a huge one.
pub(super) fn decompressed(headers: &HeaderMap, body: &Bytes, bytes_max: u64) -> Result<Bytes> {
    let encoding = headers.get(CONTENT_ENCODING).map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
    let encoding = encoding.unwrap_or_default();
    let broken = |cause| {
        Error::new(ErrorKind::Request, format!("the request is not valid {encoding}: {cause}"))
            .with_hint("check its Content-Encoding")
    };
    let decoder: Box<dyn Read> = match encoding.as_str() {
        "" | "identity" => return Ok(body.clone()),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&body[..])),
        "deflate" => Box::new(ZlibDecoder::new(&body[..])),
        "zstd" => Box::new(zstd::Decoder::with_buffer(&body[..]).map_err(broken)?),
        _ => {
            return Err(Error::new(ErrorKind::Request, format!("the request has the encoding {encoding:?}"))
                .with_hint("send it plain, or with gzip, deflate or zstd"));
        }
    };
    let mut plain = Vec::new();
    decoder.take(bytes_max + 1).read_to_end(&mut plain).map_err(broken)?;
    if plain.len() as u64 > bytes_max { Err(too_large(bytes_max)) } else { Ok(plain.into()) }
}
