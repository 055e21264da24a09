//! What families share. A block takes a layer's number and its input, finds its weights by GGUF's names, and adds its
//! ops to the graph.

pub mod attention;
pub mod decoder;
pub mod encoder;
pub mod experts;
pub mod gemma;
mod heads;
pub mod hyper_connections;
pub mod latent_attention;
mod layers;
pub mod mamba2;
pub mod mlp;
pub mod ngram_embedding;
pub mod recurrent;
pub mod rope;
