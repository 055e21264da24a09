//! RWKV's World tokenizer: at each place, the longest token that the bytes start with.

use crate::error::{Result, ensure, error};
use std::collections::HashMap;

/// Bounds the work for each byte of text. The World vocabulary's longest token has 128 bytes.
const MAX_TOKEN_BYTES: usize = 1024;

/// A trie. Node 0 is the root.
pub struct Longest {
    children: HashMap<(u32, u8), u32>,
    /// By node, the token that ends there.
    tokens: Vec<Option<u32>>,
}

impl Longest {
    pub fn new<'a>(vocabulary: impl Iterator<Item = (u32, &'a [u8])>) -> Result<Self> {
        let mut trie = Self { children: HashMap::new(), tokens: vec![None] };
        for (id, bytes) in vocabulary {
            ensure!(bytes.len() <= MAX_TOKEN_BYTES, Unsupported, "token {id} is over {MAX_TOKEN_BYTES} bytes long");
            let mut node = 0;
            for &byte in bytes {
                node = *trie.children.entry((node, byte)).or_insert_with(|| {
                    trie.tokens.push(None);
                    trie.tokens.len() as u32 - 1
                });
            }
            trie.tokens[node as usize] = Some(id);
        }
        match (0..=255).find(|byte| trie.first(&[*byte]).is_none()) {
            Some(byte) => Err(error!(InvalidModel, "the vocabulary has no token for the byte {byte}")),
            None => Ok(trie),
        }
    }

    pub fn encode(&self, mut bytes: &[u8], ids: &mut Vec<u32>) {
        while let Some((id, length)) = self.first(bytes) {
            ids.push(id);
            bytes = &bytes[length..];
        }
    }

    /// The longest token at the start, and its length.
    fn first(&self, bytes: &[u8]) -> Option<(u32, usize)> {
        let path = bytes.iter().scan(0, |node, &byte| {
            *node = *self.children.get(&(*node, byte))?;
            Some(self.tokens[*node as usize])
        });
        path.zip(1..).filter_map(|(token, length)| Some((token?, length))).last()
    }
}

/// GGUF spells these tokens as the inside of a Python bytes literal.
pub fn unescape(spelling: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), spelling.as_bytes());
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    loop {
        let (byte, length) = match rest {
            [] => return bytes,
            [b'\\', b'x', high, low, ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
                ((high << 4 | low) as u8, 4)
            }
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', byte, ..] => (*byte, 2),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
