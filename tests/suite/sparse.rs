//! Long contexts: either path of sparse attention, compressed blocks, and the Q8_0 cache.

use crate::rows::layout_of;
use crate::state::*;
use crate::support::*;
use weft_llm::internals::engine::bench::{self, Workload};
use weft_llm::internals::gpu::StepSize;
use weft_llm::internals::gpu::recipe::{PlanKey, Recipe};
use weft_llm::internals::models;
use weft_llm::{AttentionPath, Backend, KvType};

const SPARSE: [&str; 5] = ["deepseek32", "deepseek4", "glm-dsa", "hy_v4", "qwen4exp"];

/// These are too short for the rule to choose lists, so the other tests take the dense path.
#[test]
fn the_sparse_path_matches_the_references() {
    for name in SPARSE {
        let mut options = exact(Backend::Gpu);
        options.attention = AttentionPath::Sparse;
        let mut model = load_on_shared_device(container(name), &options);
        let input = ids(&expected(name)["input"]);
        let mut actual = block_on(model.logits(&input[..69])).unwrap().concat();
        actual.extend(block_on(model.append(&input[69..])).unwrap());
        assert_close(&actual, &read_npy(fixture(name).join("logits.npy")), EQUAL, name);
    }
}

#[test]
fn lists_are_made_from_4096_keys_unless_a_path_is_forced() {
    let lists = |name, path, context, depth| {
        let mut layout = layout_of(models::build(&container(name)).unwrap().graph, context);
        layout.attention = path;
        let dispatches = Recipe::new(&layout, PlanKey::new(1, 1, true), true).dispatches;
        dispatches
            .iter()
            .any(|own| own.shader.kernel == "compact" && own.workgroups(&StepSize::of_sequence(1, depth)).is_some())
    };
    assert_eq!([4095, 4096].map(|depth| lists("hy_v4", AttentionPath::Auto, 8192, depth)), [false, true]);
    // Its keys are blocks of four rows.
    assert_eq!([16_383, 16_384].map(|depth| lists("deepseek4", AttentionPath::Auto, 32_768, depth)), [false, true]);
    assert!(lists("qwen4exp", AttentionPath::Sparse, 64, 1) && !lists("qwen4exp", AttentionPath::Dense, 8192, 8000));
}

/// Over caches of seeded values, and longer than one round of the kernel that makes lists.
#[test]
fn both_paths_match_the_cpu_at_a_depth_of_33000() {
    use weft_llm::internals::{check::timing::masked_row, cpu::CpuBackend, gpu::GpuBackend};
    for path in [AttentionPath::Dense, AttentionPath::Sparse] {
        let test = masked_row(1, [33_000, 2048], Some(path)).unwrap();
        let device = gpu(&baseline());
        let mut actual = Vec::new();
        let mut cpu = block_on(CpuBackend::load(test.graph.clone(), test.config, |_| {})).unwrap();
        let mut gpu =
            block_on(GpuBackend::load(device.clone(), test.layout(device.capabilities).unwrap(), |_| {})).unwrap();
        cpu.states.fill_caches(test.config.pages).and(block_on(gpu.fill_caches(test.config.pages))).unwrap();
        let keep = |row: &[f32]| {
            actual.extend(row);
            Ok(())
        };
        block_on(gpu.logits(&test.steps[0].0, keep)).unwrap();
        assert_close(&actual, &cpu.logits(&test.steps[0].0).unwrap(), 1e-8, &format!("{path:?}"));
    }
}

#[test]
fn deepseek4_rewinds_forks_and_loads_across_its_blocks() {
    let input = ids(&read_json(fixture("deepseek4/long.json"))["input"]);
    let wanted = read_npy(fixture("deepseek4/long.npy"));
    for backend in [Backend::Cpu, Backend::Gpu] {
        let mut model = fresh("deepseek4", backend);
        assert_close(&block_on(model.logits(&input)).unwrap()[292..].concat(), &wanted, EQUAL, "300 rows");
        for length in [257, 256, 255, 129, 127, 6] {
            // Other tokens complete the next blocks, in a fork and then in the sequence itself.
            model.rewind(length).unwrap();
            block_on(model.append(&input[length..=length])).unwrap();
            let saved = block_on(model.save_state()).unwrap();
            let own = model.sequence();
            let fork = model.fork();
            for sequence in [&fork, &own] {
                model.select(sequence).unwrap();
                block_on(model.append(&tokens(length as u64, 5))).unwrap();
            }
            match length % 2 {
                0 => model.rewind(length + 1).unwrap(),
                _ => block_on(model.load_state(&saved)).unwrap(),
            }
            let last = block_on(model.append(&input[length + 1..])).unwrap();
            assert_close(&last, &wanted[7 * 330..], EQUAL, &format!("from {length} on {backend:?}"));
        }
    }
}

#[test]
fn a_q8_0_cache_is_close_and_its_state_loads_anywhere() {
    let with = |name, backend, kv| {
        let mut options = on(backend);
        options.kv = kv;
        load_on_shared_device(container(name), &options)
    };
    for name in ["qwen35", "deepseek2"] {
        let input = ids(&expected(name)["input"]);
        let reference = read_npy(fixture(name).join("logits.npy"));
        let mut saved = Vec::new();
        for (backend, kv) in [(Backend::Cpu, KvType::Q8_0), (Backend::Gpu, KvType::Q8_0), (Backend::Cpu, KvType::F16)] {
            let mut model = with(name, backend, kv);
            // A choice of experts may flip in a few rows.
            let rows = block_on(model.logits(&input[..69])).unwrap();
            assert!(
                rows.iter().zip(reference.chunks(330)).filter(|(row, wanted)| nmse(row, wanted) > 1e-3).count() < 4
            );
            saved.push(block_on(model.save_state()).unwrap());
        }
        assert!(saved[0].len() == saved[1].len() && saved[1].len() < saved[2].len());
        for (bytes, backend, kv) in [
            (&saved[0], Backend::Gpu, KvType::Q8_0),
            (&saved[1], Backend::Cpu, KvType::F32),
            (&saved[2], Backend::Gpu, KvType::Q8_0),
        ] {
            let mut model = with(name, backend, kv);
            block_on(model.load_state(bytes)).unwrap();
            assert_close(&block_on(model.append(&input[69..])).unwrap(), &reference[69 * 330..], 1e-3, name);
            model.rewind(69).unwrap();
            assert_eq!(block_on(model.save_state()).unwrap() == *bytes, *bytes == saved[0] && kv == KvType::Q8_0);
        }
    }
    // It is never made again, like the files of version 1.
    let mut stored = with("deepseek32", Backend::Cpu, KvType::Q8_0);
    let mut cold = with("deepseek32", Backend::Cpu, KvType::Q8_0);
    block_on(stored.load_state_from(fixture("states/deepseek32-v2.weft"))).unwrap();
    let logits = block_on(stored.append(&[4])).unwrap();
    assert_close(&logits, &block_on(cold.append(stored.tokens())).unwrap(), 1e-4, "version 2");

    for mut options in both_backends() {
        options.kv = KvType::Q8_0;
        assert_mentions(load_container(container("qwen3"), &options).err().unwrap(), "multiple of 32 channels, not 24");
    }
}

#[test]
fn every_family_is_benchmarked_at_a_depth() {
    each_family_and_backend(|name, backend| {
        let mut model = fresh(name, backend);
        let depth = if name == "gpt2" { 70 } else { 200 };
        let rows = rows_of(&mut model, |model| {
            assert!(
                block_on(bench::measure(model, Workload::decode(2, depth), &bench::greedy(), 1))
                    .unwrap()
                    .tokens_per_second
                    > 0.0
            )
        });
        assert_eq!(rows, 4, "{name} computed its depth");
    });
}

#[test]
fn the_command_checks_a_model_against_the_cpu() {
    let table = run(weft().arg("check").arg(model_path("qwen3moe")).args(["--kv=f32", "--attention=sparse"])).ok();
    let cells = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    assert_eq!([cells[0], cells[3]], ["qwen3moe", "ok"]);
    assert!(cells[1..3].iter().all(|nmse| (1e-20..EQUAL).contains(&nmse.parse().unwrap())), "{table}");
}
