//! The `weft` command: results go to stdout, progress and notices to stderr.

mod bench;
mod bench_experts;
mod bench_recurrence;
mod bench_sparse;
mod bench_start;
mod bench_types;
mod check;
mod check_models;
mod embed;
mod eval;
mod flags;
mod inspect;
mod io;
mod perplexity;
mod progress;
mod rerank;
mod run;
mod sampling;
#[cfg(feature = "server")]
mod serve;
mod shaders;
mod shape;
mod stored_models;
mod text;
mod transcribe;
mod tune;
mod write;

use crate::LoadOptions;
use crate::error::{Result, ensure};
use clap::{CommandFactory, Parser, Subcommand};
use flags::Shared;
use std::process::ExitCode;

/// Runs language models on WebGPU.
///
/// MODEL is a GGUF file (or its first shard), a Hugging Face folder, a hub id (owner/repo, owner/repo:Q4_K_M,
/// owner/repo/file.gguf) or a URL.
///
/// An adapter for --lora is named likewise, and may be a folder that PEFT saved.
#[derive(Parser)]
#[command(name = "weft", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Chat with a model; interactive without PROMPT
    #[command(
        after_help = "The default of --image-pixels is Qwen's. Other models take the size that their makers give."
    )]
    Run(Box<run::Run>),
    /// Serve models over HTTP, with OpenAI's API
    #[cfg(feature = "server")]
    Serve(serve::Serve),
    /// Download models; without a name, recommend a few
    Pull(stored_models::Pull),
    /// List the models in the Hugging Face cache
    #[command(alias = "ls")]
    List,
    /// Remove models from the Hugging Face cache
    Rm(stored_models::Remove),
    /// Write the logits of every input row
    Eval(eval::Eval),
    /// Give the embedding of each text
    Embed(embed::Embed),
    /// Order documents by how well they answer a query
    Rerank(rerank::Rerank),
    /// Turn speech into text
    Transcribe(transcribe::Transcribe),
    /// Turn stdin into a JSON array of token ids
    Tokenize(text::Tokenize),
    /// Turn {"messages", "tools", "variables"} on stdin into the exact prompt
    Template(text::Template),
    /// Count the prompt's tokens for the chat request on stdin, in OpenAI's shape
    Count(text::Count),
    /// Measure prompt and decoding speed
    Bench(bench::Bench),
    /// Measure perplexity by llama.cpp's method
    Perplexity(perplexity::Perplexity),
    /// Turn a Hugging Face checkpoint into a GGUF file
    Convert(write::Convert),
    /// Write seeded random weights in a real model's shape
    Synth(write::Synth),
    /// Show a model's metadata, the memory it needs and whether it runs here
    Inspect(inspect::Inspect),
    /// Check every kernel, or whole models, against the CPU reference on this adapter
    Check(check::Check),
    /// Time the choices of kernels and tiles on this adapter, and store the best for later runs
    Tune(tune::Tune),
    /// Print the script that completes weft's commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}

async fn execute(Arguments { command, shared }: Arguments) -> Result<()> {
    let needs_no_text =
        matches!(command, Command::Eval(_) | Command::Bench(_) | Command::Check(_) | Command::Inspect(_));
    let options = LoadOptions { needs_no_text, ..shared.options()? };
    let lora = &shared.lora;
    let runs_model = matches!(
        command,
        Command::Run(_)
            | Command::Eval(_)
            | Command::Embed(_)
            | Command::Rerank(_)
            | Command::Bench(_)
            | Command::Perplexity(_)
    );
    #[cfg(feature = "server")]
    let runs_model = runs_model || matches!(command, Command::Serve(_));
    ensure!(
        runs_model || !lora.is_given(),
        InvalidInput,
        "--lora applies to run, eval, embed, bench and perplexity, and to rerank and serve"
    );
    match command {
        #[cfg(feature = "server")]
        Command::Serve(command) => command.run(shared.preferring_models_sampling(options), lora),
        Command::Pull(command) => command.run(options).await,
        Command::List => stored_models::list(),
        Command::Rm(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "weft", &mut script);
            io::print(String::from_utf8_lossy(&script))
        }
        Command::Run(command) => command.run(options, lora).await,
        Command::Eval(command) => command.run(options, lora).await,
        Command::Tokenize(command) => command.run(options).await,
        Command::Template(command) => command.run(options).await,
        Command::Count(command) => command.run(options).await,
        Command::Rerank(command) => command.run(options, lora).await,
        Command::Embed(command) => command.run(options, lora).await,
        Command::Transcribe(command) => command.run(options).await,
        Command::Bench(command) => command.run(shared.preferring_gpu(options), lora).await,
        Command::Perplexity(command) => command.run(options, lora).await,
        Command::Convert(command) => command.run(options).await,
        Command::Synth(command) => command.run(options).await,
        Command::Inspect(command) => command.run(options).await,
        Command::Tune(command) => command.run(options).await,
        Command::Check(command) => command.run(shared.preferring_gpu(options)).await,
    }
}

pub fn main() -> ExitCode {
    match pollster::block_on(execute(Arguments::parse())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            io::note(format_args!("error: {cause}"));
            ExitCode::FAILURE
        }
    }
}
