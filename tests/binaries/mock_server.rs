//! An HTTP server on the loopback that answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// No server takes more connections than this, or keeps one for longer.
const MAX_CONNECTIONS: usize = 8;
const MAX_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Answer {
    File(Vec<u8>),
    Status(u16),
    RedirectTo(String),
    Silence,
    /// One byte of a long file every tenth of a second.
    Trickle,
    /// The first half of a file that was announced whole.
    HalfOf(Vec<u8>),
    /// 10 MB of zeros, of which no length is announced.
    Flood,
}

pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl MockServer {
    pub fn new(answer: Answer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().take(MAX_CONNECTIONS).flatten() {
                stream.set_read_timeout(Some(MAX_WAIT)).unwrap();
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                requests.lock().unwrap().extend(head.first().cloned());
                // The client hangs up on most of these answers.
                let _ = answer.send(&stream);
            }
        });
        server
    }

    /// The first line of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Answer {
    fn send(&self, mut stream: &TcpStream) -> std::io::Result<()> {
        let head = |status: u16, field: String| format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{field}\r\n\r\n");
        let announce = |length: usize| head(200, format!("Content-Length: {length}")).into_bytes();
        match self {
            Self::File(bytes) => stream.write_all(&[&announce(bytes.len()), &bytes[..]].concat()),
            Self::HalfOf(bytes) => stream.write_all(&[&announce(bytes.len()), &bytes[..bytes.len() / 2]].concat()),
            Self::Status(status) => stream.write_all(head(*status, "Content-Length: 0".into()).as_bytes()),
            Self::RedirectTo(url) => {
                stream.write_all(head(302, format!("Content-Length: 0\r\nLocation: {url}")).as_bytes())
            }
            Self::Silence => stream.read(&mut [0]).map(drop),
            Self::Flood => {
                stream.write_all(&[head(200, "Server: mock".into()).into_bytes(), vec![0; 10_000_000]].concat())
            }
            Self::Trickle => {
                stream.write_all(&announce(1_000_000))?;
                for _ in 0..MAX_WAIT.as_secs() * 10 {
                    stream.write_all(&[0])?;
                    std::thread::sleep(Duration::from_millis(100));
                }
                Ok(())
            }
        }
    }
}
