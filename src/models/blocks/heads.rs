//! What follows a text's pooled hidden state: sentence-transformers' `Dense` layers, and a reranker's scoring head.

use crate::error::{Result, bail};
use crate::graph::{Expr, NormKind, Unary, ValueId};
use crate::models::net::Net;

/// The layers are `dense_2`, `dense_3` and so on, after their usual places among the modules.
const FIRST_DENSE: u32 = 2;

impl Net<'_> {
    pub fn has_dense_layers(&self) -> bool {
        self.graph.has(&format!("dense_{FIRST_DENSE}.weight"))
    }

    pub fn dense_layers(&mut self, mut x: ValueId) -> Result<ValueId> {
        for name in (FIRST_DENSE..).map(|number| format!("dense_{number}")) {
            if !self.graph.has(&format!("{name}.weight")) {
                break;
            }
            x = self.linear_of_any_size(&name, x)?;
            if let Some(activation) = self.activation(&format!("{name}_activation"))? {
                x = self.graph.map(Expr::from(x).then(activation))?;
            }
        }
        Ok(x)
    }

    pub fn has_scoring_head(&self) -> bool {
        self.graph.has("cls.output.weight") || self.graph.has("cls.weight")
    }

    /// An optional hidden layer, which is BERT's pooler, and then a score for each label.
    pub fn scoring_head(&mut self, mut x: ValueId) -> Result<ValueId> {
        if self.graph.has("cls.weight") {
            let usual = if self.family == "modern-bert" { Unary::ExactGelu } else { Unary::Tanh };
            let activation = self.activation("classifier.activation")?.unwrap_or(usual);
            x = self.linear_of_any_size("cls", x)?;
            x = self.graph.map(Expr::from(x).then(activation))?;
        }
        if self.graph.has("cls.norm.weight") {
            x = self.norm("cls.norm", x, NormKind::Layer, self.graph.width(x))?;
        }
        self.linear_of_any_size("cls.output", x)
    }

    fn linear_of_any_size(&mut self, name: &str, x: ValueId) -> Result<ValueId> {
        let outputs = self.graph.tensor(&format!("{name}.weight"), self.graph.width(x), None)?.rows();
        self.linear(name, x, outputs)
    }

    /// The function that a setting names as transformers does.
    pub fn activation(&self, setting: &str) -> Result<Option<Unary>> {
        Ok(Some(match self.text(setting)? {
            None => return Ok(None),
            Some("gelu") => Unary::ExactGelu,
            Some("gelu_pytorch_tanh" | "gelu_new") => Unary::Gelu,
            Some("silu" | "swish") => Unary::Silu,
            Some("sigmoid") => Unary::Sigmoid,
            Some("tanh") => Unary::Tanh,
            Some(other) => bail!(Unsupported, "{}.{setting} = {other:?} is not supported", self.family),
        }))
    }
}
