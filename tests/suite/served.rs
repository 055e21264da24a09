//! A running `weft serve`, and a client that writes its own bytes.

use crate::support::*;
use serde_json::{Value as Json, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

pub const CHAT: &str = "/v1/chat/completions";
/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn question() -> Json {
    json!({ "messages": [{ "role": "user", "content": "What is a weft?" }], "temperature": 0, "max_tokens": 24 })
}

pub fn with(mut request: Json, more: Json) -> Json {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

pub fn greedy_answer(name: &str) -> Json {
    expected(name)["answers"]["greedy"]["text"].take()
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        // A server that refuses a request may reset the connection after its answer.
        let _ = stream.read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect("there is no answer");
        Self { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.into() }
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.body).expect(&self.body)
    }

    #[track_caller]
    pub fn content(&self) -> Json {
        assert_eq!(self.status, 200, "{}", self.body);
        self.json()["choices"][0]["message"]["content"].take()
    }

    #[track_caller]
    pub fn error(&self) -> (u16, String) {
        assert!(self.json()["error"]["message"].is_string());
        (self.status, self.json()["error"]["code"].as_str().unwrap().into())
    }

    pub fn events(&self) -> Vec<&str> {
        self.body.lines().filter_map(|line| line.strip_prefix("data: ")).collect()
    }
}

pub struct Client(pub u16);

impl Client {
    /// HTTP/1.0 has no chunks, and closes the connection at the body's end.
    pub fn send(&self, line: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.0)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let length = if headers.contains("content-length") {
            String::new()
        } else {
            format!("content-length: {}\r\n", body.len())
        };
        let _ = stream.write_all(format!("{line} HTTP/1.0\r\n{length}{headers}\r\n{body}").as_bytes());
        stream
    }

    pub fn start(&self, path: &str, body: &Json) -> TcpStream {
        self.send(&format!("POST {path}"), "", &body.to_string())
    }

    pub fn post(&self, path: &str, body: &Json) -> Reply {
        Reply::read(self.start(path, body))
    }

    pub fn get(&self, path: &str, headers: &str) -> Reply {
        Reply::read(self.send(&format!("GET {path}"), headers, ""))
    }

    pub fn wait_for_metric(&self, line: &str) {
        let is_there = |_| {
            std::thread::sleep(PATIENCE / 6000);
            self.get("/metrics", "").body.lines().any(|own| own == line)
        };
        assert!((0..6000).any(is_there), "{line}");
    }
}

pub struct Served {
    pub client: Client,
    pub child: Child,
    pub log: String,
    lines: Receiver<String>,
}

impl std::ops::Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Served {
    pub fn command(arguments: &[&str]) -> Command {
        let mut command = weft();
        command.current_dir(fixture("")).env_remove("WEFT_API_KEY");
        command.args(["serve", "--port=0", "--backend=cpu", "--kv=f32"]).args(arguments);
        command
    }

    /// Paths start from the fixtures' folder.
    pub fn new(arguments: &[&str]) -> Self {
        Self::of(&mut Self::command(arguments))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || stderr.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut served = Self { client: Client(0), child, log: String::new(), lines };
        let line = served.wait_for("listening on");
        served.client.0 = line.rsplit(':').next().unwrap().trim_end_matches("/v1").parse().unwrap();
        served
    }

    /// The next line of the log that has this.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            self.log += &format!("{line}\n");
            if line.contains(text) {
                return line;
            }
        }
        panic!("{text:?} is not in {}", self.log);
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
