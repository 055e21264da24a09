//! `weft eval`.

use super::flags::positive;
use super::io::{parse_json, read_file};
use crate::error::{Result, error};
use crate::format::file::OutputFile;
use crate::{LoadOptions, Model};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Eval {
    model: String,
    /// {"input": [TOKEN, ...]}: one sequence from position 0
    #[arg(long, value_name = "F.json")]
    input: PathBuf,
    /// Receives float32 logits, [rows, vocabulary]
    #[arg(long, value_name = "F.npy")]
    out: PathBuf,
    /// Rows a step [default: as many as suit the device]
    #[arg(long, value_name = "N", value_parser = positive())]
    batch: Option<u32>,
    /// Go on from this saved state, which is only read
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

impl Eval {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        let tokens = self.tokens()?;
        let mut out = OutputFile::create(&self.out)?;
        let mut model = Model::load(&self.model, &options).await?;
        if let Some(path) = &self.state {
            model.load_state_from(path).await?;
        }
        model.runner.admit(&tokens, 0)?;
        out.write(&npy_header(tokens.len(), model.runner.vocabulary))?;
        let (first, all) = (model.tokens().len(), [model.tokens(), &tokens].concat());
        model.runner.evaluate(&all, first, self.batch, |_, logits| out.write(bytemuck::cast_slice(logits))).await?;
        out.commit()
    }

    fn tokens(&self) -> Result<Vec<u32>> {
        let name = self.input.display();
        let json = parse_json(&read_file(&self.input)?, &name)?;
        let rows = json["input"].as_array().ok_or_else(|| error!(InvalidInput, "{name} has no \"input\" array"))?;
        let token = |(index, row): (usize, &serde_json::Value)| match row.as_u64().map(u32::try_from) {
            Some(Ok(token)) => Ok(token),
            _ if row.is_object() => {
                Err(error!(Unsupported, "{name}: row {index} is an embedding or an image; only tokens are supported"))
            }
            _ => Err(error!(InvalidInput, "{name}: row {index} is not a token id")),
        };
        rows.iter().enumerate().map(token).collect()
    }
}

fn npy_header(rows: usize, columns: u32) -> Vec<u8> {
    let fields = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {columns}), }}");
    // Version 1.0, then the length of the rest: 118 bytes, which puts the data at 128.
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{fields:117}\n").as_bytes()].concat()
}
