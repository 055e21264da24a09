//! Kernels that are broken on purpose.

use crate::support::*;

fn only(cases: &[&str]) -> Vec<String> {
    cases.iter().map(|case| format!("--only={case}")).collect()
}

fn run_edited(edits: &[[&str; 3]], flags: &[&str], cases: &[&str]) -> Run {
    let kernels = EditedKernels::new(edits);
    let cases = only(cases);
    parity(&[flags, &[&kernels.flag()], &Vec::from_iter(cases.iter().map(String::as_str))].concat()).ended_with(1)
}

#[test]
fn the_table_catches_each_broken_kernel_and_no_other() {
    const NORM: &str = "norm Rms over 576 of 576";
    const ROPE: &str = "rope adjacent pairs";
    const MATMUL: &str = "matmul the smallest tile";
    const LISTED: &str = "masked ballots of 64 lanes";
    const STATE: &str = "gated_delta chunked: 65 tokens";
    const CONVOLVE: &str = "convolve 4 taps between two gates";
    const UNBROKEN: [&str; 3] =
        ["matvec Q8_0", "masked empty rows and full rows (dense)", "gated_delta step: 65 tokens"];
    let edits = [
        // Two values are a little wrong, and the later one more so.
        [
            "rowwise.cu",
            "* scale * weight[own]",
            "* scale * weight[own] * (BLOCK != 2 ? 1 : i == 77 ? 1.1f : i == 300 ? 2 : 1)",
        ],
        ["rowwise.cu", "x[second] = a * sine + b * cosine;", "x[second] = b * cosine - a * sine;"],
        ["rowwise.cu", "row < p.rows + p.taps - 1 &&", "row < p.rows + p.taps &&"],
        ["projection.cu", "        group_barrier();\n        for (u32 i", "        for (u32 i"],
        ["attention.cu", "u64 votes", "u32 votes"],
        ["chunked.cu", "columns + channel] = column[i];", "columns + channel] = 0.999f * column[i];"],
    ];
    let cases = [&[NORM, ROPE, MATMUL, LISTED, STATE, CONVOLVE][..], &UNBROKEN].concat();
    let run = run_edited(&edits, &[ON_EMULATORS], &cases);
    // A ballot cut to 32 bits is right on NVIDIA's waves.
    assert_eq!(run.having("fail", "emulated-32"), [NORM, ROPE, MATMUL, STATE, CONVOLVE]);
    assert_eq!(run.having("fail", "emulated-64"), [NORM, ROPE, MATMUL, LISTED, STATE, CONVOLVE]);
    assert_eq!(run.having("pass", "emulated-64"), UNBROKEN);
    assert_eq!(run.json["passed"], false);

    // The case's first step has one row, so the third group of the second has row 3.
    let first = &run.result(NORM, "emulated-32")["first_difference"];
    assert_eq!((&first["row"], &first["column"]), (&3.into(), &77.into()));
    assert!((first["actual"].as_f64().unwrap() / first["expected"].as_f64().unwrap() - 1.1).abs() < 1e-5);
    assert!(run.stdout.contains("  emulated-32 failed: row 3, column 77 is "), "{}", run.stdout);
    assert!(run.stderr.contains(&format!("emulated-32 first diverges at {NORM}: row 3, column 77")), "{}", run.stderr);
    // The final state follows the 65 results.
    assert_eq!(run.result(STATE, "emulated-32")["first_difference"]["row"], 65);
    assert!(run.result(CONVOLVE, "emulated-32")["cause"].as_str().unwrap().starts_with("convolve: it wrote past"));
}

#[cfg(unix)]
#[test]
fn a_crash_or_a_hang_fails_its_case_and_the_run_goes_on() {
    let edits = [
        ["rowwise.cu", "struct GatherParams", "extern \"C\" int pause();\nstruct GatherParams"],
        ["rowwise.cu", "u32 first = BLOCK * p.size;", "u32 first = *(volatile u32*)8;"],
        ["rowwise.cu", "u32 position = positions", "for (;;) pause();\nu32 position = positions"],
    ];
    let cases = ["norm rows of zeros", "rope adjacent pairs", "matvec Q8_0"];
    let run = run_edited(&edits, &["--backends=emulated-32", "--timeout=8"], &cases);
    let cause = |case| run.result(case, "emulated-32")["cause"].as_str().unwrap();
    assert!(cause(cases[0]).starts_with("it crashed (signal"), "{}", run.stdout);
    assert_eq!(cause(cases[1]), "it hung: there was no answer in 8 s");
    assert_eq!(run.having("pass", "emulated-32"), [cases[2]]);
}

/// The emulator takes HIP's branch of `platform.h`, and its `__ballot` counts every lane, as ROCm's does. Every other
/// test shows that the probe passes with the mask.
#[test]
fn a_hip_ballot_that_drops_its_mask_is_refused() {
    let run = run_edited(&[["platform.h", "__ballot(vote) & mask", "__ballot(vote)"]], &[ON_EMULATORS], &["norm"]);
    let cause = |backend: &str| run.json["backends"][backend]["cause"].as_str().unwrap();
    assert_eq!(cause("emulated-32"), "thread 0's masked ballot of lanes 0 to 31 is 0x49249249, not 0x9249");
    assert_eq!(cause("emulated-64"), "thread 0's masked ballot of lanes 32 to 63 is 0x92492492, not 0x0");
}

#[test]
fn a_kernel_that_does_not_compile_is_named_with_its_line() {
    let run = run_edited(&[["probe.cu", "struct ProbeParams", "wrong ProbeParams"]], &["--backends=emulated-32"], &[]);
    assert!(run.stdout.contains("emulated-32: FAILED") && run.stdout.contains("probe.cu:3"), "{}", run.stdout);
}
