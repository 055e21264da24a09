//! A model's graphs by name, each on its backend. The outputs of one graph share its weights.

use crate::backend::AnyBackend;
use crate::gpu::layout::Layout;

/// A graph that a model may have beside its language graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphName {
    /// An image's patches in; features out.
    Vision,
    /// Frames of samples in; their log-mel spectrum out.
    Spectrogram,
    /// The graphs of an audio tower after that, in their order.
    Audio(usize),
}

pub struct Graphs {
    /// Tokens and raw rows in; logits or hidden states out. Every model has it, and the sequences are its state.
    pub language: AnyBackend,
    /// These load when they are first needed.
    others: Vec<(GraphName, AnyBackend)>,
}

impl Graphs {
    pub fn new(language: AnyBackend) -> Self {
        Self { language, others: Vec::new() }
    }

    pub fn get(&mut self, name: GraphName) -> Option<&mut AnyBackend> {
        self.others.iter_mut().find(|(own, _)| *own == name).map(|(_, backend)| backend)
    }

    /// The layout of each graph that is on the GPU, without any adapter. The language graph comes first.
    pub fn on_gpu(&mut self) -> Vec<Layout> {
        self.all().filter_map(|backend| backend.gpu().map(|gpu| gpu.base_layout().clone())).collect()
    }

    /// `backends` are in the order of [`Self::on_gpu`].
    pub fn replace_on_gpu(&mut self, backends: Vec<AnyBackend>) {
        let on_gpu = self.all().filter(|backend| matches!(backend, AnyBackend::Gpu(_)));
        on_gpu.zip(backends).for_each(|(old, new)| *old = new);
    }

    fn all(&mut self) -> impl Iterator<Item = &mut AnyBackend> {
        std::iter::once(&mut self.language).chain(self.others.iter_mut().map(|(_, backend)| backend))
    }

    pub fn insert(&mut self, name: GraphName, backend: AnyBackend) {
        self.remove(name);
        self.others.push((name, backend));
    }

    pub fn remove(&mut self, name: GraphName) {
        self.others.retain(|(own, _)| *own != name);
    }
}
