//! HTTPS for ureq. Its own feature for that would put TLS into the launcher too, since a build shares features.

use std::fmt;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

/// A download may take any time, but a registry that is silent for this long has failed.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Tls(Arc<ClientConfig>);

pub struct Connection {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl Tls {
    /// It trusts the public authorities, which many images lack, and those of the job's image or in `SSL_CERT_FILE`.
    pub fn new() -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        // The other provider needs CMake to build, and would be a second one beside the Kubernetes client's.
        #[allow(deprecated)]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        Ok(Self(
            builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth().into(),
        ))
    }
}

impl<Plain: Transport> Connector<Plain> for Tls {
    type Out = Either<Plain, Connection>;

    fn connect(&self, details: &ConnectionDetails, plain: Option<Plain>) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(plain) = plain else { return Ok(None) };
        if !details.needs_tls() {
            return Ok(Some(Either::A(plain)));
        }
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(std::io::Error::other)?;
        let connection = ClientConnection::new(self.0.clone(), name).map_err(std::io::Error::other)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        let stream = StreamOwned::new(connection, TransportAdapter::new(plain.boxed(), details.current_time.clone()));
        Ok(Some(Either::B(Connection { buffers, stream })))
    }
}

impl Connection {
    fn wait_until(&mut self, timeout: NextTimeout) {
        self.stream.sock.set_timeout(NextTimeout { after: timeout.after.min(LONGEST_SILENCE.into()), ..timeout });
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.wait_until(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.wait_until(timeout);
        let length = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(length);
        Ok(length > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a TLS connection")
    }
}
