//! A checkpoint's experts, as GGUF's one tensor for each of a layer's projections.

use super::Import;
use crate::error::{Result, error};
use crate::format::{Rearrange, Tensor};

impl Import<'_> {
    /// Sets the number of experts, and of those that a token uses, from these keys.
    pub fn expert_counts(&mut self, used_key: &str) -> Result<u32> {
        let count = self.size(self.key_among(["num_experts", "num_local_experts"]), None)?;
        self.set("expert_count", count);
        self.set("expert_used_count", self.size(used_key, None)?);
        // Weft goes by the tensors, but llama.cpp needs it.
        let shared = self.key_among(["shared_expert_intermediate_size", "shared_intermediate_size"]);
        if let Ok(size) = self.size(shared, None) {
            self.set("expert_shared_feed_forward_length", size);
        }
        Ok(count)
    }

    /// Moves each layer's `module`, which has a module for each expert, or all of them in two tensors.
    pub fn experts(&mut self, module: &str, count: u32) -> Result<()> {
        for layer in 0..self.size("num_hidden_layers", None)? {
            let from = format!("layers.{layer}.{module}");
            let to = |part: &str| format!("blk.{layer}.ffn_{part}_exps.weight");
            self.gate_and_up(&format!("{from}.gate_up_proj"), [to("gate"), to("up")], count)?;
            self.module(&format!("{from}.down_proj"), &to("down"), Rearrange::None)?;
            for part in ["gate", "up", "down"] {
                let name = |expert: u32| format!("{from}.{expert}.{part}_proj.weight");
                let Some(first) = self.take(&name(0))? else { continue };
                let next = |expert| {
                    self.take(&name(expert))?.ok_or_else(|| error!(InvalidModel, "{} is missing", name(expert)))
                };
                let others = (1..count).map(next).collect::<Result<_>>()?;
                self.put(to(part), first.followed_by(others))?;
            }
        }
        Ok(())
    }

    /// Moves a tensor of `count` matrices, each of which has a gate in its first half and an up projection in its second.
    pub fn gate_and_up(&mut self, from: &str, to: [String; 2], count: u32) -> Result<()> {
        let Some(both) = self.take(from)? else { return Ok(()) };
        let half = both.rows() / count / 2;
        for (at, name) in (0..).zip(to) {
            self.put(name, rows_of_each(&both, count, at * half..(at + 1) * half))?;
        }
        Ok(())
    }
}

fn rows_of_each(tensor: &Tensor, count: u32, rows: std::ops::Range<u32>) -> Result<Tensor> {
    if count == 1 { tensor.pick_rows(rows) } else { tensor.pick_rows_of_each(count, rows) }
}
