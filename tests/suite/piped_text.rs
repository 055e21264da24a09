//! `weft run` with files and pipes, and the scripts for shells.

use crate::support::*;
use std::fs::{self, File};
use std::process::Command;

fn ask(arguments: &[&str]) -> Command {
    let mut command = weft();
    command
        .arg("run")
        .arg(fixture("llama"))
        .args(["--backend=cpu", "--temperature=0", "--max-tokens=12"])
        .args(arguments);
    command
}

#[test]
fn files_and_stdin_go_before_the_prompt_in_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("notes.txt");
    fs::write(&file, "\u{feff}One\nand two\n").unwrap();
    let file = file.to_str().unwrap();
    for (arguments, stdin, whole) in [
        (&["Sum", "--file", file, "--file", "-"][..], "Three\n", &["One\nand two\n\nThree\n\nSum"][..]),
        (&["--file", "-"], "Three\n/exit", &["Three\n/exit"]),
        (&["--file", file], "Sum\n", &["One\nand two\n\nSum"]),
        (&["--file", file], "", &["One\nand two\n"]),
        (&["Sum", "--raw", "--file", file], "", &["One\nand two\nSum", "--raw"]),
    ] {
        assert_eq!(feed(&mut ask(arguments), stdin).ok(), run(&mut ask(whole)).ok(), "{arguments:?}");
    }
    assert_mentions(run(&mut ask(&["Sum", "--file", "absent.txt"])).error(), "absent.txt");
}

#[test]
fn text_that_waits_on_stdin_stays_unread_with_a_notice() {
    let alone = run(&mut ask(&["Sum"]));
    let piped = feed(&mut ask(&["Sum"]), "Notes");
    assert!(!alone.stderr.contains("--file -") && piped.stderr.contains("--file -"));
    assert_eq!(piped.ok(), alone.ok());

    let mut file = File::open(fixture("llama").join("config.json")).unwrap();
    let output = ask(&["Sum"]).stdin(file.try_clone().unwrap()).output().unwrap();
    assert_mentions(String::from_utf8_lossy(&output.stderr), "--file -");
    assert_eq!(std::io::Seek::stream_position(&mut file).unwrap(), 0);
}

#[test]
fn without_a_terminal_the_newer_commands_are_turns() {
    assert_eq!(feed(&mut ask(&[]), "/help\n").ok(), run(&mut ask(&["/help"])).ok());
}

#[test]
fn completions_name_the_commands_and_runs_help_starts_with_its_own_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = run(weft().args(["completions", shell])).ok();
        assert!(script.contains("serve") && script.contains("allow-origin"), "{shell}");
    }
    let help = run(weft().args(["run", "--help"])).ok();
    let places = ["--system", "Sampling options", "--top-k", "Shared options", "--backend", "--autotune"];
    assert!(places.map(|text| help.find(text).unwrap()).is_sorted(), "{help}");
}
