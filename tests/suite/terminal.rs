//! The interactive chat, through a pseudo-terminal.

use crate::support::*;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::Value as Json;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

/// The editor switches bracketed paste on whenever it starts to read.
const READING: &str = "\x1b[?2004h";

struct Terminal<'a> {
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    child: Child,
    home: &'a Path,
}

impl<'a> Terminal<'a> {
    fn new(home: &'a Path, model: &str, flags: &[&str]) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let slave = || File::options().read(true).write(true).open(&name).unwrap();
        let mut command = weft();
        command.current_dir(home).env("TERM", "xterm").env("WEFT_HISTORY", home.join("history"));
        command.arg("run").arg(model_path(model)).args(["--backend=cpu", "--seed=1"]).args(flags);
        command.args([0, 1, 2, 258].map(|token| format!("--logit-bias={token}=-inf")));
        let own_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(std::io::stdin())?)
        };
        // SAFETY: it makes two system calls, and takes no lock.
        unsafe { command.pre_exec(own_terminal) };
        let child = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();

        let keyboard = File::from(master);
        let mut output = keyboard.try_clone().unwrap();
        let (sender, screen) = mpsc::channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                let _ = sender.send(buffer[..count].to_vec());
            }
        });
        let mut terminal = Self { keyboard, screen, unread: Vec::new(), child, home };
        terminal.read_up_to(READING);
        terminal
    }

    #[track_caller]
    fn read_up_to(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|bytes| bytes == text.as_bytes()) {
                return String::from_utf8_lossy(self.unread.drain(..at + text.len()).as_slice()).into();
            }
            match self.screen.recv_timeout(Duration::from_secs(120)) {
                Ok(bytes) => self.unread.extend(bytes),
                Err(_) => panic!("{text:?} is not in {:?}", String::from_utf8_lossy(&self.unread)),
            }
        }
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// What is shown up to the next prompt.
    #[track_caller]
    fn enter(&mut self, keys: &str) -> String {
        self.press(&format!("{keys}\r"));
        self.read_up_to(READING)
    }

    /// The texts of the messages that have this role.
    fn texts(&mut self, role: &str) -> Vec<String> {
        self.enter("/save chat.json");
        let chat = read_json(self.home.join("chat.json"));
        let own = chat["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
        own.map(|message: &Json| message["content"].as_str().unwrap().into()).collect()
    }

    fn leave(mut self) {
        self.press("\x04");
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn lines_are_edited_recalled_and_pasted_whole() {
    let home = tempfile::tempdir().unwrap();
    let flags = ["--max-tokens=8", "--ctx=20000"];
    let mut terminal = Terminal::new(home.path(), "rwkv7", &flags);
    assert_mentions(terminal.enter("Helo\x1b[Dl"), "(8 tokens, ");
    terminal.enter("\x1b[A again");
    let pasted = format!("/* first */\n{}\nlast", "long ".repeat(1200));
    terminal.enter(&format!("\x1b[200~{}\x1b[201~", pasted.replace('\n', "\r")));
    for keys in ["a\x1b\rb", "c\\", "d", "\"\"\"", "e", "", "f\"\"\""] {
        terminal.enter(keys);
    }
    terminal.press("never sent\x03");
    terminal.read_up_to(READING);
    assert_eq!(terminal.texts("user"), ["Hello", "Hello again", &pasted, "a\nb", "c\nd", "e\n\nf"]);
    terminal.leave();

    std::fs::remove_file(home.path().join("chat.json")).unwrap();
    let mut later = Terminal::new(home.path(), "rwkv7", &flags);
    later.enter("\x1b[A\x1b[A");
    assert_eq!(later.texts("user"), ["e\n\nf"]);
}

#[test]
fn ctrl_c_stops_only_the_answer_and_the_turn_stays() {
    let home = tempfile::tempdir().unwrap();
    let x = load(&model_path("rwkv7"), &on(weft_llm::Backend::Cpu)).tokenize("x").unwrap()[0];
    let mut terminal = Terminal::new(home.path(), "rwkv7", &["--ctx=1000000", &format!("--logit-bias={x}=100")]);
    for _ in 0..2 {
        terminal.press("Go\r");
        terminal.read_up_to("xxx");
        terminal.press("\x03");
        assert_mentions(terminal.read_up_to(READING), "(stopped)");
    }
    assert_eq!(terminal.texts("user"), ["Go", "Go"]);
    assert!(terminal.texts("assistant").iter().all(|text| text.starts_with("xxx")));
    terminal.leave();
}

#[test]
fn commands_change_the_chat_and_never_reach_the_model() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("notes.md"), "Mine").unwrap();
    let mut terminal = Terminal::new(home.path(), "llama", &["--max-tokens=8", "--temperature=1.5"]);
    for (keys, shown) in [
        ("/help", "/retry"),
        ("/hlep", "no command /hlep"),
        ("/retry", "no answer"),
        ("/undo", "no turn"),
        ("/system Be brief.", "is set"),
        ("/save notes.md", "exists"),
        ("/image none.png", "not shown"),
    ] {
        assert_mentions(terminal.enter(keys), shown);
    }
    for keys in ["/file notes.md", "One", "Two", "/undo", "Three"] {
        terminal.enter(keys);
    }
    let before = terminal.texts("assistant");
    terminal.enter("/retry");
    let after = terminal.texts("assistant");
    assert!(after.len() == 2 && after[0] == before[0] && after[1] != before[1]);
    terminal.enter("/save chat.weft");
    terminal.enter("/save chat.md");
    terminal.leave();
    assert_mentions(std::fs::read_to_string(home.path().join("chat.md")).unwrap(), "## user\n\nThree\n");

    std::fs::remove_file(home.path().join("chat.json")).unwrap();
    let mut later = Terminal::new(home.path(), "llama", &["--state=chat.weft"]);
    assert_eq!([later.texts("system"), later.texts("user")].concat(), ["Be brief.", "Mine\n\nOne", "Three"]);
}

#[test]
fn a_chat_goes_on_when_the_context_is_full() {
    let home = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::new(home.path(), "llama", &["--max-tokens=8"]);
    let shown = String::from_iter((0..12).map(|turn| terminal.enter(&format!("Turn {turn}"))));
    assert_mentions(shown, "oldest messages are left out");
    assert_mentions(terminal.enter(&"long ".repeat(300)), "not answered");
    terminal.enter("Last");
    assert_eq!(terminal.texts("assistant").len(), 13);
}
