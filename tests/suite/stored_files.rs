//! The command loses nothing that is stored, and reads text as other programs write it.

use crate::support::*;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

#[test]
fn an_output_never_replaces_an_input() {
    let folder = copy_of("llama");
    let path = |name: &str| folder.path().join(name);
    let read_all = || ["model.safetensors", "config.json"].map(|name| fs::read(path(name)).unwrap());
    let before = read_all();
    for name in ["model.safetensors", "./config.json"] {
        assert_mentions(run(weft().arg("convert").arg(folder.path()).arg(path(name))).error(), "write to another file");
    }
    run(weft().arg("convert").arg(folder.path()).arg(path("m.gguf"))).ok();
    fs::write(path("rows.json"), r#"{"input": [1]}"#).unwrap();
    let mut eval = weft();
    eval.arg("eval").arg(path("m.gguf")).arg("--input").arg(path("rows.json")).arg("--out").arg(path("m.gguf"));
    assert_mentions(run(&mut eval).error(), "is read by this command");
    assert!(read_all() == before && fs::read(path("m.gguf")).unwrap().starts_with(b"GGUF"));
}

#[test]
fn a_write_removes_the_partial_files_of_killed_runs_and_not_of_living_ones() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["m.gguf.1-0.partial", "m.gguf.2-0.partial", "m.gguf.old.partial"];
    let files = names.map(|name| fs::File::create(folder.path().join(name)).unwrap());
    files[1].lock().unwrap();
    run(weft().arg("convert").arg(fixture("llama")).arg("m.gguf").current_dir(&folder)).ok();
    assert_eq!(names.map(|name| folder.path().join(name).exists()), [false, true, true]);
}

#[test]
fn a_second_run_on_a_state_file_waits_and_both_turns_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let start = |prompt: &[&str]| {
        let mut command = weft();
        command.arg("run").arg(fixture("llama")).args(prompt).args(["--backend=cpu", "--max-tokens=2", "--state=chat"]);
        command
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut first = start(&[]);
    writeln!(first.stdin.as_ref().unwrap(), "One").unwrap();
    BufReader::new(first.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let mut second = start(&["Two"]);
    assert_mentions(BufReader::new(second.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap(), "waiting");
    writeln!(first.stdin.take().unwrap(), "Three").unwrap();
    assert!([first, second].into_iter().all(|child| child.wait_with_output().unwrap().status.success()));

    let saved = String::from_utf8_lossy(&fs::read(folder.path().join("chat")).unwrap()).into_owned();
    ["One", "Three", "Two"].iter().for_each(|turn| assert_mentions(&saved, &format!("\"content\":\"{turn}\"")));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn utf16_is_read_by_its_mark_and_other_bytes_are_refused_by_their_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    let embed = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let mut command = weft();
        command.arg("embed").arg(fixture("bert")).arg("--backend=cpu").stdin(fs::File::open(&path).unwrap());
        command.output().unwrap()
    };
    let wanted = embed("we é\nthe\n".as_bytes()).stdout;
    let units = || "\u{feff}we é\r\nthe\r\n".encode_utf16();
    for bytes in [units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), units().flat_map(u16::to_be_bytes).collect()]
    {
        assert!(!wanted.is_empty() && embed(&bytes).stdout == wanted);
    }
    assert_mentions(String::from_utf8(embed(b"we\nth\xe9\n").stderr).unwrap(), "stdin is not UTF-8 text at line 2");
    let mut template = weft();
    template.arg("template").arg(fixture("llama")).arg("--chat-template").arg(&path);
    assert_mentions(run(&mut template).error(), "text is not UTF-8 text at line 2");
}
