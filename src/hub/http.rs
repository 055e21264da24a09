//! Requests, with the system's certificates and with the token kept to its own host.

use crate::engine::{Event, LoadOptions};
use crate::error::{Error, Result, error};
use std::fmt::Display;
use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::{AgentScope, WithoutBody};
use ureq::{Agent, Body, RequestBuilder};

pub type Response = ureq::http::Response<Body>;
pub type Chunks = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

const MAX_REDIRECTS: usize = 10;
/// How long a server may stay silent, and after how much of that the user is told.
const PATIENCE: Duration = Duration::from_secs(120);
const STALL: Duration = Duration::from_secs(20);
/// The hub counts requests in windows of five minutes.
const MAX_WAIT: Duration = Duration::from_secs(310);
const MAX_WAITS: u32 = 3;

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    /// An origin, and the token that goes to it alone.
    credentials: Option<(String, String)>,
    /// How often a request waits for a rate limit to pass.
    waits: u32,
    /// For notices.
    options: LoadOptions,
}

fn configuration() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    Agent::config_builder().tls_config(tls.build()).user_agent(concat!("weft/", env!("CARGO_PKG_VERSION")))
}

/// A small file, whole and with no token.
pub fn fetch(url: &str, max_bytes: u64, patience: Duration) -> Result<Vec<u8>> {
    let agent = Agent::from(configuration().timeout_global(Some(patience)).build());
    let body = agent
        .get(url)
        .call()
        .and_then(|response| response.into_body().into_with_config().limit(max_bytes).read_to_vec());
    body.map_err(|cause| error!(Io, "cannot fetch from {}: {cause}", origin(url)))
}

impl Client {
    pub fn new(credentials: Option<(&str, &str)>, options: &LoadOptions) -> Self {
        let config = configuration()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_recv_response(Some(PATIENCE));
        let credentials = credentials.map(|(url, token)| (origin(url).to_owned(), token.to_owned()));
        Self { agent: config.build().into(), credentials, waits: MAX_WAITS, options: options.clone() }
    }

    /// For a request whose answer the cache can stand in for.
    pub fn without_waiting(&self) -> Self {
        Self { waits: 0, ..self.clone() }
    }

    /// Stops at a redirect to storage, because that is the answer that describes the file.
    pub fn head(&self, url: &str) -> Result<Response> {
        let is_final = |response: &Response| header(response, "x-linked-size").is_some();
        self.follow(url, |url| self.agent.head(url), is_final)
    }

    pub fn get(&self, url: &str, from_byte: u64) -> Result<Response> {
        let request = |url: &str| match from_byte {
            0 => self.agent.get(url),
            _ => self.agent.get(url).header("range", format!("bytes={from_byte}-")),
        };
        self.follow(url, request, |_| false)
    }

    fn follow(
        &self,
        url: &str,
        request: impl Fn(&str) -> RequestBuilder<WithoutBody>,
        is_final: impl Fn(&Response) -> bool,
    ) -> Result<Response> {
        let mut url = url.to_owned();
        for _ in 0..MAX_REDIRECTS {
            let response = self.call_within_limit(&url, &request)?;
            url = match header(&response, "location")
                .filter(|_| response.status().is_redirection() && !is_final(&response))
            {
                None => return Ok(response),
                Some(target) if target.starts_with('/') => format!("{}{target}", origin(&url)),
                Some(target) if target.starts_with("http://") || target.starts_with("https://") => target.to_owned(),
                Some(target) => format!("{}/{target}", url.rsplit_once('/').map_or(url.as_str(), |(folder, _)| folder)),
            };
        }
        Err(error!(Io, "{} redirects too many times", origin(&url)))
    }

    fn call_within_limit(&self, url: &str, request: impl Fn(&str) -> RequestBuilder<WithoutBody>) -> Result<Response> {
        for _ in 0..self.waits {
            let response = self.call(url, request(url))?;
            let Some(wait) = asked_wait(&response).filter(|wait| *wait <= MAX_WAIT) else { return Ok(response) };
            let notice = format!("{} limits its requests, so the download waits {} s", origin(url), wait.as_secs());
            self.options.report(Event::Notice(&notice));
            std::thread::sleep(wait);
        }
        self.call(url, request(url))
    }

    fn call(&self, url: &str, request: RequestBuilder<WithoutBody>) -> Result<Response> {
        let mut request = request.header("accept-encoding", "identity");
        if let Some((_, token)) = self.credentials.as_ref().filter(|(trusted, _)| trusted == origin(url)) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let (sender, receiver) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || drop(sender.send(request.call())));
            let unreachable = |cause: &dyn Display| error!(Io, "cannot reach {}: {cause}", origin(url));
            match self.receive(&receiver, origin(url)) {
                Ok(response) => response.map_err(|cause| unreachable(&cause)),
                Err(cause) => Err(unreachable(&cause)),
            }
        })
    }

    fn receive<T>(&self, receiver: &Receiver<T>, subject: &str) -> std::result::Result<T, RecvTimeoutError> {
        receiver.recv_timeout(STALL).or_else(|cause| {
            if cause == RecvTimeoutError::Timeout {
                let notice = format!("{subject}: nothing has arrived for {} s; still waiting", STALL.as_secs());
                self.options.report(Event::Notice(&notice));
            }
            receiver.recv_timeout(PATIENCE - STALL)
        })
    }

    /// The body of `name` as it arrives. A thread reads it, because ureq can limit only the whole time and not a silence.
    pub fn chunks(&self, response: Response, name: &str) -> io::Result<Chunks> {
        let (sender, receiver) = mpsc::sync_channel(4);
        let mut body = response.into_body().into_reader();
        let mut buffer = vec![0; 1 << 18];
        std::thread::Builder::new().spawn(move || {
            loop {
                let chunk = body.read(&mut buffer).map(|count| buffer[..count].to_vec());
                let is_last = !chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                if sender.send(chunk).is_err() || is_last {
                    return;
                }
            }
        })?;
        let client = self.clone();
        let name = name.to_owned();
        Ok(Box::new(std::iter::from_fn(move || match client.receive(&receiver, &name) {
            Ok(chunk) => Some(chunk),
            Err(RecvTimeoutError::Timeout) => Some(Err(io::ErrorKind::TimedOut.into())),
            Err(RecvTimeoutError::Disconnected) => None,
        })))
    }
}

/// How long a server that limits its requests wants to be left alone. The hub says it as `RateLimit: "api";r=0;t=55`.
fn asked_wait(response: &Response) -> Option<Duration> {
    let limit = || header(response, "ratelimit")?.split([';', ',']).find_map(|part| part.trim().strip_prefix("t="));
    let seconds = header(response, "retry-after").and_then(|text| text.parse().ok()).or_else(|| limit()?.parse().ok());
    seconds.filter(|_| response.status() == 429).map(Duration::from_secs)
}

fn origin(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end])
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn refusal(subject: &str, response: &Response) -> Error {
    let status = response.status();
    let hint = if matches!(status.as_u16(), 401 | 403) {
        "; check the name, and set HF_TOKEN if it is private or gated"
    } else if status == 429 {
        "; try again later, or set HF_TOKEN for a higher limit"
    } else {
        ""
    };
    error!(Io, "{subject}: the server answered {status}{hint}")
}

/// Percent-encodes a path.
pub fn encode(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~/".contains(&byte);
    path.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

pub fn decode(path: &str) -> String {
    let mut parts = path.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].iter().chain(rest.as_bytes())),
            None => bytes.extend(b"%".iter().chain(part.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
