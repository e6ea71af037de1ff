//! One gRPC call on a connection of its own: a request, and the messages that answer it.

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, Request};
use tokio::task::JoinSet;

use crate::Error;
use crate::endpoint::Stream;

/// A flag for compression, and a length.
const HEAD: usize = 5;
const LARGEST_MESSAGE: usize = 16 << 20;

pub struct Call<'a> {
    /// With the service and the method as its path.
    pub url: String,
    /// The key that SPIFFE requires to be `true`, against forged requests.
    pub marker: &'static str,
    pub message: &'a [u8],
}

pub struct Answers {
    body: h2::RecvStream,
    unread: BytesMut,
    /// Drives the connection until it is dropped.
    _connection: JoinSet<Result<(), h2::Error>>,
}

impl Call<'_> {
    pub async fn send(self, stream: impl Stream) -> Result<Answers, Error> {
        let (client, connection) =
            h2::client::handshake(stream).await.map_err(Error::unreachable)?;
        let mut _connection = JoinSet::new();
        _connection.spawn(connection);
        let request = Request::post(self.url)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header(self.marker, "true");
        let request = request.body(()).map_err(Error::unreachable)?;
        let framed = [&[0], &(self.message.len() as u32).to_be_bytes()[..], self.message].concat();
        let exchange = async {
            let (reply, mut body) = client.ready().await?.send_request(request, false)?;
            // A server that refuses at once may close the stream first. Its reply says why.
            let _ = body.send_data(framed.into(), true);
            reply.await
        };
        let (head, body) = exchange.await.map_err(Error::unreachable)?.into_parts();
        check_status(&head.headers)?;
        if !head.status.is_success() {
            return Err(Error::Unreachable(format!("HTTP status {}", head.status)));
        }
        Ok(Answers { body, unread: BytesMut::new(), _connection })
    }
}

impl Answers {
    /// The end of the stream is an error, as the caller wanted another message.
    pub async fn next(&mut self) -> Result<Bytes, Error> {
        loop {
            if let Some(&[compressed, a, b, c, d]) = self.unread.first_chunk() {
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if compressed != 0 || length > LARGEST_MESSAGE {
                    return Err(Error::Malformed("uncompressed message of up to 16 MiB"));
                }
                if self.unread.len() >= HEAD + length {
                    self.unread.advance(HEAD);
                    return Ok(self.unread.split_to(length).freeze());
                }
            }
            let Some(chunk) = self.body.data().await else {
                let trailers = self.body.trailers().await.map_err(Error::unreachable)?;
                check_status(&trailers.unwrap_or_default())?;
                return Err(Error::unreachable("it ended the stream"));
            };
            let chunk = chunk.map_err(Error::unreachable)?;
            self.body.flow_control().release_capacity(chunk.len()).map_err(Error::unreachable)?;
            self.unread.extend_from_slice(&chunk);
        }
    }
}

fn check_status(headers: &HeaderMap) -> Result<(), Error> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match text("grpc-status").map(str::parse) {
        None | Some(Ok(0)) => Ok(()),
        Some(Ok(code)) => {
            let message = percent_encoding::percent_decode_str(text("grpc-message").unwrap_or(""));
            Err(Error::Status { code, message: message.decode_utf8_lossy().into_owned() })
        }
        Some(Err(_)) => Err(Error::Malformed("status")),
    }
}
