//! Runs a model on a device that the program owns: `cargo run --release --example shared_device -- [MODEL]`.

use weft_llm::{GenerateOptions, LoadOptions, Message, Model, wgpu};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".into());

    pollster::block_on(async {
        let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
        // Any device with WebGPU's default limits will do. Subgroups make it faster.
        let required_features = adapter.features() & wgpu::Features::SUBGROUP;
        let (device, queue) =
            adapter.request_device(&wgpu::DeviceDescriptor { required_features, ..Default::default() }).await?;

        let mut load = LoadOptions::default();
        load.device = Some((device.clone(), queue.clone()));
        let mut model = Model::load(&name, &load).await?;

        let mut options = GenerateOptions::default();
        options.max_tokens = Some(24);
        let answer = model.chat(&[Message::user("Name a colour.")], &options)?.text().await?;
        println!("{}: {answer}", model.device_name());
        Ok(())
    })
}
