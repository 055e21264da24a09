use crate::faulty_drivers::{device_with, dirty_workgroup_memory};
use crate::support::*;
use weft_llm::Backend;
use weft_llm::internals::check::{self, Outcome, Variant};

/// lavapipe takes ten minutes to compile the whole table, so `scripts/test` runs one case in so many of each op.
/// `scripts/test-extended` sets `WEFT_WHOLE_TABLE`, whenever a file that the table depends on has changed.
const SAMPLE_STRIDE: usize = 8;

/// The whole table leaves the rows that `weft check --support` would print, from which `docs/ops.md` is checked.
fn run_table(ops: &[&str]) {
    let is_whole = std::env::var_os("WEFT_WHOLE_TABLE").is_some();
    let all = check::cases();
    let of_op = |op| all.iter().filter(move |case| case.op == op).step_by(if is_whole { 1 } else { SAMPLE_STRIDE });
    let device = device_with(dirty_workgroup_memory);
    let mut failures = Vec::new();
    let mut rows = String::new();
    for case in ops.iter().copied().flat_map(of_op) {
        rows += &format!("{},{}", case.op, case.name);
        for (variant, outcome) in Variant::ALL.iter().zip(block_on(check::run(case, Some(&device))).unwrap()) {
            match outcome {
                Outcome::Passed(_) => rows += ",pass",
                Outcome::Unavailable if *variant == Variant::Subgroup && device.capabilities.subgroup_width == 1 => {
                    rows += ",unavailable"
                }
                other => failures.push(format!("{} {} on {}: {other:?}", case.op, case.name, variant.name())),
            }
        }
        rows += "\n";
    }
    assert!(failures.is_empty(), "{failures:#?}");
    if is_whole {
        std::fs::write(format!("{}/support-{}.csv", env!("CARGO_TARGET_TMPDIR"), ops[0]), rows).unwrap();
    }
    assert!(device.counts().dispatches > 0);
    assert_eq!(device.counts().live_bytes, 0);
}

const ROWWISE: &[&str] = &["gather", "raw", "norm", "map", "rope", "select_rows"];
const PROJECTIONS: &[&str] = &["matvec", "matmul", "fused"];
const ATTENTION: &[&str] = &["attention"];
const SAMPLING: &[&str] = &["sample"];
const GATED_DELTA: &[&str] = &["gated_delta"];
const OTHER_RECURRENCES: &[&str] = &["gated_linear", "mamba2", "rwkv7", "convolve"];
const EXPERTS: &[&str] = &["route", "experts"];
const SPARSE: &[&str] = &["latent", "masked", "indexer", "streams", "ngrams"];
const GROUPS: [&[&str]; 8] =
    [ROWWISE, PROJECTIONS, ATTENTION, SAMPLING, GATED_DELTA, OTHER_RECURRENCES, EXPERTS, SPARSE];

#[test]
fn rowwise_ops_match_the_cpu() {
    run_table(ROWWISE);
}

#[test]
fn projections_match_the_cpu() {
    run_table(PROJECTIONS);
}

#[test]
fn attention_matches_the_cpu() {
    run_table(ATTENTION);
}

#[test]
fn sampling_matches_the_cpu() {
    run_table(SAMPLING);
}

#[test]
fn the_gated_delta_rule_matches_an_f64_loop() {
    run_table(GATED_DELTA);
}

#[test]
fn the_other_recurrences_match_an_f64_loop() {
    run_table(OTHER_RECURRENCES);
}

#[test]
fn experts_match_the_cpu() {
    run_table(EXPERTS);
}

#[test]
fn latent_and_sparse_attention_and_what_serves_them_match_the_cpu() {
    run_table(SPARSE);
}

#[test]
fn every_case_is_in_a_group_and_has_a_name_fit_for_csv() {
    for case in check::cases() {
        assert!(!case.name.contains([',', '"']), "{}", case.name);
        assert!(GROUPS.concat().contains(&case.op), "{}", case.op);
    }
}

#[test]
fn the_comparison_fails_on_nan_and_on_one_wrong_value() {
    let right = vec![vec![1.0; 100]; 100];
    let passes = |actual: &[Vec<f32>], expected: &[Vec<f32>]| {
        matches!(check::compare(actual, expected, 1e-5, check::FLOOR), Outcome::Passed(_))
    };
    assert!(passes(&right, &right));
    assert!(!passes(&right[1..], &right) && !passes(&[], &[]));
    for value in [f32::NAN, f32::INFINITY, 1.1] {
        let mut wrong = right.clone();
        wrong[50][50] = value;
        assert!(!passes(&wrong, &right) && !passes(&right, &wrong));
        assert_eq!(passes(&wrong, &wrong), value.is_finite());
    }
}

#[test]
fn poison_shows_a_read_of_what_was_never_written() {
    let case = check::cases().into_iter().find(|case| case.op == "attention").unwrap();
    let build = move || {
        // Without the first step, later rows attend to a key that nobody stored.
        let mut test = (case.build)()?;
        test.steps.remove(0);
        Ok(test)
    };
    let broken = check::Case { op: "attention", name: "broken".into(), build: Box::new(build) };
    let outcomes = block_on(check::run(&broken, Some(&gpu(&on(Backend::Gpu))))).unwrap();
    assert!(matches!(&outcomes[1], Outcome::Failed(cause) if cause.contains("NaN")), "{outcomes:?}");
}

#[test]
fn dirty_workgroup_memory_shows_a_read_of_what_was_never_written() {
    // Zeroed memory would hide this read.
    let reads_too_early = |kernel: &str, source: String| {
        if kernel != "compact" {
            return source;
        }
        let source = source.replace("firstTrailingBit(rest)", "firstTrailingBit(rest) + unwritten");
        dirty_workgroup_memory(kernel, source + "var<workgroup> unwritten: u32;")
    };
    let case = check::matching("runs of 4 and their tail (sparse)").unwrap().remove(0);
    let outcomes = block_on(check::run(&case, Some(&device_with(reads_too_early)))).unwrap();
    assert!(matches!(outcomes[1], Outcome::Failed(_)), "{outcomes:?}");
}
