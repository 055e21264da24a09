//! Draws frames and runs a model on one device, which the program owns:
//! `cargo run --release --example shared_device -- [MODEL]`.
//!
//! The frames go to a texture, so that it needs no display. A windowed program would draw to its surface's.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use weft_llm::{GenerateOptions, LoadOptions, Message, Model, wgpu};

const FRAME: Duration = Duration::from_millis(16);

async fn answer(name: &str, load: &LoadOptions, pieces: mpsc::Sender<String>) -> Result<(), weft_llm::Error> {
    let mut model = Model::load(name, load).await?;
    let mut options = GenerateOptions::default();
    options.max_tokens = Some(24);
    let mut answer = model.chat(&[Message::user("Name a colour.")], &options)?;
    while let Some(text) = answer.next().await? {
        if pieces.send(text).is_err() {
            break;
        }
    }
    Ok(())
}

fn draw(device: &wgpu::Device, queue: &wgpu::Queue, view: &wgpu::TextureView, brightness: f64) {
    let load = wgpu::LoadOp::Clear(wgpu::Color { b: brightness, ..wgpu::Color::BLACK });
    let ops = wgpu::Operations { load, store: wgpu::StoreOp::Store };
    let color_attachments =
        &[Some(wgpu::RenderPassColorAttachment { view, ops, depth_slice: None, resolve_target: None })];
    let mut encoder = device.create_command_encoder(&Default::default());
    drop(encoder.begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() }));
    queue.submit([encoder.finish()]);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".into());

    let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    // Any device with WebGPU's default limits will do. Subgroups make it faster.
    let required_features = adapter.features() & wgpu::Features::SUBGROUP;
    let (device, queue) = pollster::block_on(
        adapter.request_device(&wgpu::DeviceDescriptor { required_features, ..Default::default() }),
    )?;
    let screen = device.create_texture(&wgpu::TextureDescriptor {
        label: Some("screen"),
        size: wgpu::Extent3d { width: 320, height: 200, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    let view = screen.create_view(&Default::default());

    // Loading reads files, so the model has a thread of its own.
    let mut load = LoadOptions::default();
    load.device = Some((device.clone(), queue.clone()));
    let (sender, pieces) = mpsc::channel();
    let model = std::thread::spawn(move || pollster::block_on(answer(&name, &load, sender)));

    let (mut text, mut frames) = (String::new(), 0);
    loop {
        match pieces.recv_timeout(FRAME) {
            Ok(piece) => text += &piece,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        draw(&device, &queue, &view, (text.len() as f64 / 100.0).min(1.0));
        frames += 1;
    }
    model.join().map_err(|_| "the model's thread panicked")??;
    println!("{text}\n({frames} frames drawn meanwhile on {})", adapter.get_info().name);
    Ok(())
}
