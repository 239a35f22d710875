//! TLS with no set-up. A certificate that no authority vouches for is accepted here, and tied to the token
//! in the handshake that follows.

use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::Stream;

#[allow(deprecated, reason = "the other provider takes minutes to build")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(ring::default_provider()));

/// A listener's certificate and key.
pub struct Identity {
    acceptor: TlsAcceptor,
    certificate: CertificateDer<'static>,
    pub fingerprint: String,
}

impl Identity {
    pub fn self_signed(names: Vec<String>) -> Result<Self, String> {
        let made = rcgen::generate_simple_self_signed(names)
            .map_err(|error| format!("cannot make a certificate: {error}"))?;
        Self::new(vec![made.cert.into()], made.signing_key.into())
    }

    /// From PEM files.
    pub fn load(chain: &Path, key: &Path) -> Result<Self, String> {
        let unreadable = |path: &Path, error| format!("cannot read {}: {error}", path.display());
        let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
        Self::new(
            certificates.map_err(|error| unreadable(chain, error))?,
            PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?,
        )
    }

    fn new(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<Self, String> {
        let certificate = chain.first().ok_or("the certificate file holds no certificate")?.clone();
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| format!("cannot use the certificate and its key: {error}"))?;
        config.send_tls13_tickets = 0;
        Ok(Self { acceptor: Arc::new(config).into(), fingerprint: fingerprint(&certificate), certificate })
    }

    /// Whether the certificate is for this hostname.
    pub fn names(&self, hostname: &str) -> bool {
        let parsed =
            ParsedCertificate::try_from(&self.certificate).ok().zip(ServerName::try_from(hostname).ok());
        parsed.is_some_and(|(certificate, name)| {
            rustls::client::verify_server_name(&certificate, &name).is_ok()
        })
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<Stream> {
        Ok(Stream::Right(Box::new(self.acceptor.accept(stream).await?.into())))
    }
}

fn fingerprint(certificate: &CertificateDer) -> String {
    hex::encode(Sha256::digest(certificate))
}

/// Returns the certificate's fingerprint too, for the handshake to prove, unless the other end may be a
/// proxy and this machine's authorities vouch for it.
pub async fn connect(
    stream: TcpStream,
    hostname: &str,
    may_be_proxy: bool,
) -> io::Result<(Stream, Option<String>)> {
    let name = ServerName::try_from(hostname.to_owned()).map_err(io::Error::other)?;
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(HoldsItsKey))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    let stream = TlsConnector::from(Arc::new(config)).connect(name.clone(), stream).await?;
    let Some([own, others @ ..]) = stream.get_ref().1.peer_certificates() else {
        return Err(io::Error::other("it showed no certificate"));
    };
    let is_vouched_for = may_be_proxy
        && AUTHORITIES.as_ref().is_some_and(|authorities| {
            authorities.verify_server_cert(own, others, &name, &[], UnixTime::now()).is_ok()
        });
    let unproved = (!is_vouched_for).then(|| fingerprint(own));
    Ok((Stream::Right(Box::new(stream.into())), unproved))
}

/// The system's, or those in `SSL_CERT_FILE`.
static AUTHORITIES: LazyLock<Option<Arc<WebPkiServerVerifier>>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    WebPkiServerVerifier::builder_with_provider(Arc::new(roots), PROVIDER.clone()).build().ok()
});

/// Checks only that the other end holds the key of the certificate that it shows.
#[derive(Debug)]
struct HoldsItsKey;

impl ServerCertVerifier for HoldsItsKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
