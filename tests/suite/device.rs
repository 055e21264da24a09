//! Limits, failures and counts of the GPU backend.

use crate::generation::question;
use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use weft_llm::internals::cpu::CpuBackend;
use weft_llm::internals::engine::bench::{self, Workload};
use weft_llm::internals::format::DType;
use weft_llm::internals::gpu::layout::Layout;
use weft_llm::internals::gpu::{GpuBackend, adapter};
use weft_llm::internals::graph::{Batch, Carry, Input, SequenceView, StateConfig};
use weft_llm::internals::models::{self, synth};
use weft_llm::{Backend, ErrorKind, Event, KvType, LoadOptions, wgpu};

fn reference() -> serde_json::Value {
    expected("llama")["answers"]["greedy"]["text"].clone()
}

fn own_device() -> (wgpu::Device, LoadOptions) {
    let (device, queue) = block_on(
        block_on(adapter::find(adapter::Search::new(false), None)).unwrap().request_device(&Default::default()),
    )
    .unwrap();
    let mut options = LoadOptions::default();
    options.device = Some((device.clone(), queue));
    (device, options)
}

#[test]
fn a_programs_own_device_is_used_and_keeps_its_handler() {
    let (device, options) = own_device();
    let errors = Arc::new(AtomicUsize::new(0));
    let counter = errors.clone();
    device.on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, Ordering::Relaxed)));
    let mut model = load(&fixture("llama"), &options);
    assert_ne!(model.device_name(), "CPU");
    let usage = wgpu::BufferUsages::empty();
    let _invalid =
        device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false });
    assert_eq!(block_on(model.chat(&question(), &greedy(24)).unwrap().text()).unwrap(), reference());
    assert_eq!(errors.load(Ordering::Relaxed), 1);
}

#[test]
fn any_failed_allocation_is_an_error_and_leaks_nothing() {
    let options = on(Backend::Gpu);
    let device = gpu(&options);
    let opened = open(&fixture("llama"), &options).unwrap();
    for nth in 0.. {
        let created = device.counts().buffers;
        device.counts().failing_buffer = Some(created + nth);
        let answer = block_on(async {
            opened.load(Some(device.clone()), &options).await?.chat(&question(), &greedy(24))?.text().await
        });
        assert_eq!(device.counts().live_bytes, 0);
        if device.counts().buffers <= created + nth {
            assert!(nth > 20);
            return assert_eq!(answer.unwrap(), reference());
        }
        assert_eq!(answer.unwrap_err().kind(), ErrorKind::OutOfMemory, "allocation {nth}");
    }
}

#[test]
fn a_failed_allocation_while_saving_forking_or_loading_loses_no_token() {
    let options = on(Backend::Gpu);
    let device = gpu(&options);
    let mut model = block_on(open(&fixture("qwen35"), &options).unwrap().load(Some(device.clone()), &options)).unwrap();
    let wanted = block_on(model.logits(&[5, 6, 7, 8])).unwrap().remove(3);
    for nth in 0.. {
        model.rewind(3).unwrap();
        let created = device.counts().buffers;
        device.counts().failing_buffer = Some(created + nth);
        let outcome = block_on(async {
            let saved = model.save_state().await?;
            model.load_state(&saved).await?;
            let _fork = model.fork();
            model.append(&[8]).await
        });
        if let Ok(logits) = outcome {
            assert!(nth > 2);
            return assert_close(&logits, &wanted, 1e-6, "after the failures");
        }
        assert_eq!((outcome.unwrap_err().kind(), model.tokens()), (ErrorKind::OutOfMemory, &[5, 6, 7][..]));
    }
}

#[test]
fn a_lost_device_is_an_error_at_any_stage() {
    let (device, mut options) = own_device();
    options.on_event =
        Some(Arc::new(move |event| matches!(event, Event::Load { .. }).then(|| device.destroy()).unwrap_or(())));
    assert_eq!(load_container(container("llama"), &options).err().unwrap().kind(), ErrorKind::Device);

    for (pieces_first, is_ours) in [(0, true), (3, true), (0, false), (3, false)] {
        let options = if is_ours { on(Backend::Gpu) } else { own_device().1 };
        let device = gpu(&options);
        let mut model =
            block_on(open(&fixture("llama"), &options).unwrap().load(Some(device.clone()), &options)).unwrap();
        let mut generation = model.chat(&question(), &greedy(100)).unwrap();
        (0..pieces_first).for_each(|_| assert!(block_on(generation.next()).unwrap().is_some()));
        device.device.destroy();
        assert_eq!(block_on(generation.text()).unwrap_err().kind(), ErrorKind::Device, "{pieces_first} {is_ours}");
        assert_eq!(block_on(model.logits(&[1])).unwrap_err().kind(), ErrorKind::Device);
    }
}

#[test]
fn a_table_and_a_cache_over_256_mib_run_within_the_default_limits() {
    let container = synth::preset("qwen3-0.6b").unwrap().container(Some(1), Some(DType::F16)).unwrap();
    let graph = models::build(&container).unwrap().graph;
    let config = StateConfig { kv: KvType::F16, pages: 1100, ring_pages: 0, slots: 1, state_slots: 0 };
    let steps = |pages: [u32; 3]| {
        [0..129, 129..130].map(|rows| {
            let mut batch = Batch { outputs: vec![rows.len() as u32 - 1], ..Batch::default() };
            let view = SequenceView { slot: 0, pages: pages.into(), ring: Vec::new(), carry: Carry::default() };
            batch.push_text(view, rows.start, rows.map(|row| Input::Token(151_935 - row * 1170)));
            batch
        })
    };
    let mut cpu = block_on(CpuBackend::load(graph.clone(), config, |_| {})).unwrap();
    let expected = steps([0, 1, 2]).map(|batch| cpu.logits(&batch).unwrap());

    let device = gpu(&baseline());
    assert_eq!(device.device.limits().max_buffer_size, 256 << 20);
    let layout = Layout::new(graph, device.capabilities, config).unwrap();
    assert!(layout.cache_bytes().min(container.tensors["token_embd.weight"].bytes()) > 256 << 20);
    let mut backend = block_on(GpuBackend::load(device, layout, |_| {})).unwrap();
    for (batch, expected) in steps([1099, 3, 600]).iter().zip(expected) {
        let mut actual = Vec::new();
        let keep = |logits: &[f32]| {
            actual.extend_from_slice(logits);
            Ok(())
        };
        block_on(backend.logits(batch, keep)).unwrap();
        assert_close(&actual, &expected, 1e-6, "a page in each shard");
    }
}

#[test]
fn a_long_step_is_cut_into_submissions_before_the_device_has_been_timed() {
    let device = gpu(&on(Backend::Gpu));
    let graph = models::build(&synth::preset("smollm2-135m").unwrap().container(None, None).unwrap()).unwrap().graph;
    let layout = Layout::new(
        graph,
        device.capabilities,
        StateConfig { kv: KvType::F16, pages: 128, ring_pages: 0, slots: 1, state_slots: 0 },
    )
    .unwrap();
    let mut backend = block_on(GpuBackend::load(device.clone(), layout, |_| {})).unwrap();
    // Attention's cost grows with depth, so late steps of a long prompt take fewer rows.
    assert!(backend.step_rows(32_000) * 4 <= backend.step_rows(0));
    let mut batch = Batch::default();
    batch.push_text(
        SequenceView { slot: 0, pages: vec![0], ring: Vec::new(), carry: Carry::default() },
        0,
        [Input::Token(1); 64],
    );
    let before = device.counts().submissions;
    block_on(backend.submit(&batch, &[], Vec::new)).unwrap();
    assert!(device.counts().submissions - before >= 3);
    assert_eq!(block_on(backend.take_tokens()).unwrap(), []);
}

#[test]
fn decoding_smollm2_at_depth_512_replays_its_plan() {
    let container = synth::preset("smollm2-135m").unwrap().container(None, None).unwrap();
    let mut model = load_container(container, &on(Backend::Gpu)).unwrap();
    let run = block_on(bench::measure(&mut model, Workload::decode(6, 512), &bench::greedy(), 1)).unwrap();
    assert_eq!(run.added(|counts| counts.dispatches), 6 * 186);
    assert_eq!(run.added(|counts| counts.writes), 6);
    assert_eq!(run.added(|counts| counts.bind_groups + counts.buffers + counts.pipelines), 0);
}
