//! Tuning runs, their stored form, and its use.

use crate::support::*;
use serde_json::{Value as Json, json};
use weft_llm::Backend;
use weft_llm::internals::check;
use weft_llm::internals::gpu::recipe::{PlanKey, Recipe};
use weft_llm::internals::gpu::tuning::{Tuning, key, vendor_default};
use weft_llm::internals::gpu::{Capabilities, choice::Matrices};

const OTHER: Tuning = Tuning { slices: 200, few_rows: 4, tile_rows: 64, cooperative: 1, f16: 0, int8: 1, unorm: 1 };

#[test]
fn the_stored_form_is_by_key_and_what_is_damaged_keeps_its_default() {
    let stored = Tuning::DEFAULT.write(&OTHER.write("", "a"), "b");
    let first =
        json!({ "slices": 200, "few_rows": 4, "tile_rows": 64, "cooperative": 1, "f16": 0, "int8": 1, "unorm": 1 });
    assert_eq!(serde_json::from_str::<Json>(&stored).unwrap()["a"], first);
    assert_eq!(
        ["a", "b", "c"].map(|key| Tuning::DEFAULT.read(&stored, key)),
        [OTHER, Tuning::DEFAULT, Tuning::DEFAULT]
    );
    for damaged in
        ["", "[1]", &stored[..30], r#"{"a": 3}"#, r#"{"a": {"slices": 0, "few_rows": "4", "tile_rows": -1}}"#]
    {
        assert_eq!(Tuning::DEFAULT.read(damaged, "a"), Tuning::DEFAULT, "{damaged}");
        assert_eq!(Tuning::DEFAULT.read(&OTHER.write(damaged, "a"), "a"), OTHER, "{damaged}");
    }
}

#[test]
fn a_tuning_of_an_earlier_release_holds_and_leaves_the_newer_settings_to_the_vendor() {
    let stored = r#"{"a":{"slices":50,"few_rows":32,"tile_rows":32,"cooperative":0}}"#;
    let vendor = Tuning { cooperative: 1, f16: 1, ..Tuning::DEFAULT };
    assert_eq!(vendor.read(stored, "a"), Tuning { slices: 50, few_rows: 32, tile_rows: 32, cooperative: 0, ..vendor });
}

#[test]
fn defaults_go_by_the_vendor_and_by_what_its_api_has() {
    use weft_llm::wgpu::{AdapterInfo, Backend as Api, DeviceType};
    let device = Capabilities { subgroup_width: 32, has_packed_dot: true, ..Capabilities::BASELINE };
    let with_matrices = Capabilities { matrices: Some(Matrices { size: 16, lanes: 32 }), ..device };
    let of = |vendor, name: &str, backend, browser_name: &str, device: Capabilities| {
        let device_type = if name == "llvmpipe" { DeviceType::Cpu } else { DeviceType::Other };
        let info =
            AdapterInfo { vendor, name: name.into(), backend, device_type, ..shared_device().device.adapter_info() };
        let Tuning { cooperative, f16, int8, unorm, .. } = vendor_default(&info, browser_name, &device);
        [cooperative, f16, int8, unorm]
    };
    assert_eq!(of(0x10de, "GeForce", Api::Vulkan, "", with_matrices), [1, 0, 0, 0]);
    assert_eq!(of(0, "", Api::BrowserWebGpu, "nvidia ampere", device), [1, 0, 1, 0]);
    assert_eq!(of(0, "", Api::BrowserWebGpu, "nvidia ampere", Capabilities::BASELINE), [1, 0, 0, 0]);
    assert_eq!(of(0x8086, "Iris", Api::Vulkan, "", with_matrices), [0, 0, 1, 0]);
    assert_eq!(of(0x8086, "Iris", Api::Dx12, "", Capabilities { subgroup_width: 1, ..device }), [0; 4]);
    assert_eq!(of(0, "AMD Radeon Pro 5500M", Api::Metal, "", device), [1, 0, 0, 0]);
    assert_eq!(of(0, "Apple M1", Api::Metal, "", with_matrices), [1, 1, 0, 1]);
    assert_eq!(of(0, "", Api::BrowserWebGpu, "arm valhall", device), [0, 1, 0, 0]);
    assert_eq!(of(0x8086, "llvmpipe", Api::Vulkan, "", with_matrices), [0; 4]);
    assert_eq!(of(0, "", Api::BrowserWebGpu, "    Firefox", device), [0; 4]);
}

#[test]
fn a_run_stores_what_it_chose_beside_the_tunings_of_other_adapters() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.json");
    std::fs::write(&path, OTHER.write("", "another")).unwrap();
    let report: Json =
        serde_json::from_str(&run(weft().env("WEFT_TUNING", &path).args(["tune", "--json"])).ok()).unwrap();
    let stored = read_json(&path);
    let trials = report["trials"].as_array().unwrap();
    assert!(trials.len() >= 9 && trials.iter().all(|trial| trial["ms"].as_f64() > Some(0.0)), "{report}");
    let own = &stored[key(&shared_device().device)];
    for trial in trials {
        assert_eq!(trial["chosen"], own[trial["setting"].as_str().unwrap()] == trial["value"], "{trial}");
    }
    assert_eq!(Tuning::DEFAULT.read(&stored.to_string(), "another"), OTHER);
    assert_mentions(run(weft().args(["tune", "--backend", "cpu"])).error(), "nothing to tune");
}

#[test]
fn a_stored_tuning_changes_the_kernels_of_its_own_adapter_and_not_the_logits() {
    let folder = tempfile::tempdir().unwrap();
    let device = shared_device();
    let stored = folder.path().join("tuning.json");
    let input = folder.path().join("input.json");
    let out = folder.path().join("logits.npy");
    let command = |name: &str| {
        let mut command = weft();
        command.env("WEFT_TUNING", &stored).arg(name).arg(fixture("llama")).args(["--backend=gpu", "--quant=f16"]);
        command
    };
    let has_kernel = |name: &str| run(command("bench").args(["-p9", "-n0", "-r1", "--profile"])).ok().contains(name);
    std::fs::write(&stored, OTHER.write("", "another")).unwrap();
    assert!(has_kernel("matvec_rows"));
    std::fs::write(&stored, OTHER.write("", &key(&device.device))).unwrap();
    assert!(!has_kernel("matvec_rows"));

    let tokens = crate::state::tokens(1, 70);
    std::fs::write(&input, json!({ "input": tokens }).to_string()).unwrap();
    run(command("eval").arg("--input").arg(&input).arg("--out").arg(&out)).ok();
    assert_close(&read_npy(out), &logits(&fixture("llama"), &on(Backend::Cpu), &tokens), 1e-5, "tuned");
}

#[test]
fn the_cooperative_cases_take_that_kernel_where_the_adapter_has_the_matrices() {
    let device = shared_device();
    for case in check::matching("cooperative").unwrap() {
        let layout = (case.build)().unwrap().layout(device.capabilities).unwrap();
        let dispatches = Recipe::new(&layout, PlanKey::new(64, 64, false), true).dispatches;
        let is_taken = dispatches.iter().any(|dispatch| dispatch.shader.kernel == "matmul_cooperative");
        assert_eq!(is_taken, device.capabilities.matrices.is_some(), "{}", case.name);
    }
}
