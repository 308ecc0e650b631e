//! One download, bounded in time and size.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Timeout};

use super::environment::Limits;

/// A server has to send this much in each [`Limits::wait`], so that a trickle of bytes cannot hold up a run.
const MIN_BYTES_PER_WAIT: u64 = 100 << 10;

pub(super) enum Failure {
    NotFound,
    /// The server may still deliver other files.
    OfThisFile(String),
    /// The server cannot be reached, or is too slow.
    OfTheServer(String),
    CannotWrite(io::Error),
}

#[derive(Debug)]
pub(super) struct Downloader {
    agent: Agent,
    limits: Limits,
}

impl Downloader {
    pub fn new(limits: Limits) -> Self {
        // The system's certificates include those of a company's own servers.
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange, but the other provider is a far larger build"
        )]
        let cryptography = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(cryptography));
        let wait = Some(limits.wait);
        let config = Agent::config_builder()
            .user_agent(concat!("profgen/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build())
            .timeout_resolve(wait)
            .timeout_connect(wait)
            .timeout_send_request(wait)
            .timeout_recv_response(wait)
            .timeout_per_read(wait)
            .timeout_global(Some(limits.time));
        Self { agent: config.build().into(), limits }
    }

    pub fn download(&self, url: &str, into: &File) -> Result<(), Failure> {
        if let Some(path) = url.strip_prefix("file://") {
            return match File::open(path) {
                Ok(file) => self.copy(file, into),
                Err(error) if error.kind() == ErrorKind::NotFound => Err(Failure::NotFound),
                Err(error) => Err(Failure::OfThisFile(error.to_string())),
            };
        }
        let body = self.agent.get(url).call().map_err(|error| self.failure(error))?.into_body();
        if body.content_length().is_some_and(|length| length > self.limits.bytes) {
            return Err(self.too_large());
        }
        self.copy(body.into_reader(), into)
    }

    fn copy(&self, mut body: impl Read, mut into: &File) -> Result<(), Failure> {
        let mut buffer = vec![0; 1 << 16];
        let mut received = 0;
        let mut goal = MIN_BYTES_PER_WAIT;
        let mut goal_set_at = Instant::now();
        loop {
            let length = body.read(&mut buffer).map_err(|error| self.failure(error.into()))?;
            if length == 0 {
                return Ok(());
            }
            received += length as u64;
            if received > self.limits.bytes {
                return Err(self.too_large());
            }
            if received >= goal {
                goal = received + MIN_BYTES_PER_WAIT;
                goal_set_at = Instant::now();
            } else if goal_set_at.elapsed() > self.limits.wait {
                return Err(self.too_slow());
            }
            into.write_all(&buffer[..length]).map_err(Failure::CannotWrite)?;
        }
    }

    fn failure(&self, error: ureq::Error) -> Failure {
        match error {
            ureq::Error::StatusCode(404) => Failure::NotFound,
            ureq::Error::StatusCode(status) => Failure::OfThisFile(format!("it answered with status {status}")),
            ureq::Error::Timeout(Timeout::Global) => {
                Failure::OfTheServer(format!("it took more than {} s (DEBUGINFOD_MAXTIME)", self.limits.time.as_secs()))
            }
            ureq::Error::Timeout(_) => self.too_slow(),
            ureq::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => {
                Failure::OfThisFile("its answer was cut short".to_owned())
            }
            ureq::Error::Io(error) => Failure::OfTheServer(error.to_string()),
            error => Failure::OfTheServer(error.to_string()),
        }
    }

    fn too_slow(&self) -> Failure {
        Failure::OfTheServer(format!(
            "it sent little or nothing in {} s (DEBUGINFOD_TIMEOUT)",
            self.limits.wait.as_secs()
        ))
    }

    fn too_large(&self) -> Failure {
        Failure::OfThisFile(format!("the file has more than {} bytes (DEBUGINFOD_MAXSIZE)", self.limits.bytes))
    }
}
