use crate::support::*;
use std::collections::BTreeSet;
use weft_llm::internals::check;
use weft_parity_hosts::source::Source;

#[test]
fn every_kernel_agrees_with_the_cpu_at_both_widths() {
    let run = parity(&[ON_EMULATORS]).ended_with(0);
    assert_eq!(run.cases().len(), check::cases().len());
    let source = Source::new(None).unwrap();
    for (backend, lanes) in EMULATED.into_iter().zip([32, 64]) {
        assert_eq!(run.json["backends"][backend]["device"], format!("emulation on the CPU, with {lanes} lanes"));
        assert_eq!(run.json["backends"][backend]["emulated"], true);
        let results = || run.cases().iter().map(|case| (case["op"].as_str().unwrap(), &case["results"][backend]));
        let left_out =
            BTreeSet::from_iter(results().filter(|(_, result)| result["status"] != "pass").map(|(op, _)| op));
        assert_eq!(left_out, ["map", "ngrams", "raw", "route", "sample", "select_rows", "streams"].into());
        let launched = results().filter_map(|(_, result)| result["kernels"].as_array()).flatten();
        // The probe runs when a device is opened.
        let launched = BTreeSet::from_iter(launched.map(|kernel| kernel.as_str().unwrap()).chain(["probe"]));
        assert_eq!(launched, source.kernels().collect());
    }
    save_artifact("parity.json", &run.json.to_string());
}

#[test]
fn webgpu_and_native_results_stand_side_by_side() {
    let backends = "--backends=emulated-64,webgpu,webgpu-portable";
    let run = parity(&[backends, "--only=matvec q4_k", "--only=map silu"]).ended_with(0);
    let lines = Vec::from_iter(run.stdout.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert!(lines.contains(&vec!["op", "case", "cpu", "webgpu", "webgpu-portable", "emulated-64"]), "{}", run.stdout);
    let line = lines.iter().find(|line| line.starts_with(&["matvec", "Q4_K"])).unwrap();
    assert!(line.len() == 18 && line[2..].chunks(4).all(|cell| cell[0] == "ok" && cell[3] == "ms"), "{line:?}");

    for backend in ["webgpu", "webgpu-portable", "emulated-64"] {
        let result = run.result("matvec Q4_K", backend);
        // Each sums in an order of its own, so none can equal the CPU.
        assert!((1e-20..1e-9).contains(&result["nmse"].as_f64().unwrap()), "{result}");
        assert!(result["ms"].is_f64() && result["kernels"].to_string().contains("matvec"), "{result}");
    }
    assert!((1e-20..1e-9).contains(&run.result("matvec Q4_K", "emulated-64")["nmse_to_webgpu"].as_f64().unwrap()));
    assert_eq!(run.having("unsupported", "emulated-64"), ["map Silu at extremes"]);
    assert_eq!(run.having("pass", "webgpu"), ["map Silu at extremes", "matvec Q4_K", "matvec Q4_K by unorm"]);
}
