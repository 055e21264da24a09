//! `weft eval`.

use super::flags::{Lora, positive};
use super::io::{keep_inputs, parse_json, read_file};
use crate::error::{Result, error};
use crate::format::file::OutputFile;
use crate::{Audio, Image, LoadOptions, Row};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Eval {
    model: String,
    /// {"input": [ROW, ...]}: one sequence from position 0. ROW is a token id, {"embedding": [...]} or {"image": FILE}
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

enum Given {
    Row(Row),
    Image(Image),
    Audio(Audio),
}

impl Eval {
    pub async fn run(self, options: LoadOptions, lora: &Lora) -> Result<()> {
        let given = self.rows()?;
        keep_inputs(&self.out, [self.model.as_ref(), &*self.input].into_iter().chain(self.state.as_deref()))?;
        let mut out = OutputFile::create(&self.out)?;
        let mut model = lora.load(&self.model, &options).await?;
        if let Some(path) = &self.state {
            model.load_state_from(path).await?;
        }
        let mut rows = Vec::new();
        for row in given {
            rows.push(match row {
                Given::Row(row) => row,
                Given::Audio(audio) => Row::Audio(model.encode_audio(&audio).await?),
                Given::Image(image) => Row::Image(model.encode_image(&image).await?),
            });
        }
        let tokens = model.ids_of(&rows)?;
        model.runner.check_prompt(&tokens, 0)?;
        out.write(&npy_header(tokens.len(), model.runner.vocabulary))?;
        let first = model.tokens().len();
        let all = [model.tokens(), &tokens].concat();
        let write = |_, logits: &[f32]| out.write(bytemuck::cast_slice(logits));
        model.runner.evaluate(&model.selected, &all, first, self.batch, write).await?;
        out.commit()
    }

    fn rows(&self) -> Result<Vec<Given>> {
        let name = self.input.display();
        let json = parse_json(&read_file(&self.input)?, &name)?;
        let rows = json["input"].as_array().ok_or_else(|| error!(InvalidInput, "{name} has no \"input\" array"))?;
        let read = |(index, row): (usize, &serde_json::Value)| {
            if let Some(file) = row["image"].as_str() {
                return Image::open(self.input.with_file_name("").join(file)).map(Given::Image);
            }
            if let Some(file) = row["audio"].as_str() {
                return Audio::open(self.input.with_file_name("").join(file)).map(Given::Audio);
            }
            let token = row.as_u64().and_then(|token| u32::try_from(token).ok()).map(Row::Token);
            let values = row["embedding"]
                .as_array()
                .and_then(|values| values.iter().map(|value| Some(value.as_f64()? as f32)).collect());
            let wrong = || error!(InvalidInput, "{name}: row {index} is not a token id, an embedding or an image");
            token.or(values.map(Row::Embedding)).map(Given::Row).ok_or_else(wrong)
        };
        rows.iter().enumerate().map(read).collect()
    }
}

fn npy_header(rows: usize, columns: u32) -> Vec<u8> {
    let fields = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {columns}), }}");
    // Version 1.0, then the length of the rest: 118 bytes, which puts the data at 128.
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{fields:117}\n").as_bytes()].concat()
}
