//! A hub on loopback that serves a fixture, and misbehaves on request.

use crate::support::fixture;
use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

/// What happens to the next download of weights.
#[derive(Clone, Copy)]
pub enum Fault {
    CutInHalf,
    IgnoreRange,
    Corrupt,
    Html,
    Status(u16),
    /// For this many seconds.
    RateLimit(u32),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    pub commit: String,
    pub token: Option<String>,
    /// Weights are redirected to this origin.
    pub storage: Option<String>,
    pub faults: VecDeque<Fault>,
    pub requests: Vec<Request>,
    /// The last byte of a body waits for this file to exist, for a minute at most.
    pub awaited_file: Option<std::path::PathBuf>,
    pub has_seen_file: bool,
    /// The bodies of weights that were sent whole.
    pub whole_downloads: usize,
}

pub struct MockHub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

pub fn sha256(bytes: &[u8]) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

impl MockHub {
    /// Serves `owner/repo`.
    pub fn new() -> Self {
        let entries = std::fs::read_dir(fixture("llama")).unwrap().map(Result::unwrap);
        let files =
            entries.map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap()));
        let state = Arc::new(Mutex::new(State { files: files.collect(), commit: "a".repeat(40), ..State::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = state.clone();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().for_each(|stream| serve(stream.unwrap(), &shared)));
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) {
    let mut lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let start: Vec<_> = lines.next().unwrap().split(' ').map(String::from).collect();
    let headers =
        lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into())));
    let request = Request { method: start[0].clone(), path: start[1].clone(), headers: headers.collect() };
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    let (status, headers, body, sent) = answer(&request, &mut state);
    let head =
        format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    let body = &body[..if request.method == "HEAD" { 0 } else { sent.min(body.len()) }];
    let (most, last) = body.split_at(body.len().saturating_sub(1));
    let is_weights = !body.is_empty() && (request.path.ends_with(".gguf") || request.path.ends_with(".safetensors"));
    if stream.write_all(&[head.as_bytes(), most].concat()).is_err() {
        return;
    }
    state.whole_downloads += usize::from(is_weights);
    if let Some(file) = state.awaited_file.take_if(|_| is_weights) {
        state.has_seen_file = (0..600).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            file.exists()
        });
    }
    let _ = stream.write_all(last);
}

/// The status, the headers, the body and how much of it to send.
fn answer(request: &Request, state: &mut State) -> (u16, String, Vec<u8>, usize) {
    let whole = |status, headers: &str, body: &[u8]| (status, headers.to_owned(), body.to_vec(), usize::MAX);
    if state
        .token
        .as_ref()
        .is_some_and(|token| request.headers.get("authorization") != Some(&format!("Bearer {token}")))
    {
        return whole(401, "", b"");
    }
    if request.path.starts_with("/api/models/owner/repo/") {
        let files: Vec<_> = state.files.keys().map(|name| serde_json::json!({ "rfilename": name })).collect();
        return whole(200, "", serde_json::json!({ "siblings": files }).to_string().as_bytes());
    }
    let Some((_, name)) = request.path.strip_prefix("/owner/repo/resolve/").and_then(|rest| rest.split_once('/'))
    else {
        return whole(404, "", b"");
    };
    let commit = format!("x-repo-commit: {}\r\n", state.commit);
    let Some(mut body) = state.files.get(name).cloned() else { return whole(404, &commit, b"") };
    let is_weights = name.ends_with(".safetensors") || name.ends_with(".gguf");
    let etag = &sha256(&body)[..if is_weights { 64 } else { 40 }];
    if let Some(storage) = state.storage.as_ref().filter(|_| is_weights) {
        let linked = format!("x-linked-etag: \"{etag}\"\r\nx-linked-size: {}\r\n", body.len());
        return whole(302, &format!("{commit}{linked}location: {storage}{}\r\n", request.path), b"");
    }
    // As the hub does, it sends small files on to another path of its own.
    if !is_weights && !request.path.contains("/resolve/cache/") {
        return whole(
            307,
            &format!("{commit}x-linked-etag: \"{etag}\"\r\nlocation: /owner/repo/resolve/cache/{name}\r\n"),
            b"",
        );
    }
    let headers = format!("{commit}etag: \"{etag}\"\r\nx-linked-etag: \"{etag}\"\r\n");
    let size = body.len();
    let fault = if is_weights && request.method == "GET" { state.faults.pop_front() } else { None };
    match (fault, request.headers.get("range").map(|range| range[6..range.len() - 1].parse::<usize>().unwrap())) {
        (Some(Fault::Status(status)), _) => whole(status, "", b""),
        (Some(Fault::RateLimit(seconds)), _) => {
            whole(429, &format!("ratelimit: \"resolvers\";r=0;t={seconds}\r\n"), b"")
        }
        (Some(Fault::Html), _) => whole(200, "content-type: text/html\r\n", b"<html>Sign in</html>"),
        (Some(Fault::CutInHalf), _) => (200, headers, body, size / 2),
        (Some(Fault::Corrupt), _) => {
            body[size - 1] ^= 1;
            whole(200, &headers, &body)
        }
        (None, Some(start)) => {
            whole(206, &format!("{headers}content-range: bytes {start}-{}/{size}\r\n", size - 1), &body[start..])
        }
        _ => whole(200, &headers, &body),
    }
}
