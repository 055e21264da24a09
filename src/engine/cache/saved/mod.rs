//! The saved form of a sequence. `docs/state.md` describes it.
//!
//! It holds the state of all tokens but the last. Running that one again costs little, and gives its logits.

pub mod raw_rows;

use super::sequence::window_pages;
use crate::error::{Result, bail, ensure, ensure_fits, error};
use crate::format::blocks;
use crate::graph::{Graph, KvType, PAGE_ROWS, Pool, StateSize};
use bytemuck::{Pod, Zeroable};
use std::borrow::Cow;
use twox_hash::XxHash64;

const MAGIC: [u8; 8] = *b"WEFTSEQ\n";
/// Version 2 adds raw rows and the Q8_0 cache, and is written only for those.
const VERSION: u32 = 2;
const MAX_NOTE_BYTES: u32 = 64 << 20;
const CHECKSUM_BYTES: usize = 8;
pub const HEADER_BYTES: usize = size_of::<Header>() + CHECKSUM_BYTES;

/// Little-endian, as every target of WebGPU is.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    magic: [u8; 8],
    version: u32,
    /// The bytes of each value in the cache, or of each block of them.
    kv_bytes: u32,
    fingerprint: u64,
    tokens: u32,
    /// The rows of an earlier checkpoint that is saved too, or 0.
    pub earlier: u32,
    note_bytes: u32,
    raw_words: u32,
}

/// The bytes of each part of the body, in order.
struct Sections([u64; 8]);

/// The model that saved state is to be loaded into.
pub struct Target<'a> {
    pub fingerprint: u64,
    pub context: u32,
    pub graph: &'a Graph,
    pub size: &'a StateSize,
}

/// What is saved before the state itself.
pub struct Contents<'a> {
    pub tokens: &'a [u32],
    /// For whoever loads it.
    pub note: &'a [u8],
    pub raw: &'a [u32],
    /// The rows of an earlier checkpoint that is saved too, or 0.
    pub earlier: usize,
}

/// The parts of a saved sequence. Each pair is for the earlier checkpoint, and then for the end.
pub struct Body<'a> {
    pub tokens: &'a [u8],
    pub note: &'a [u8],
    pub raw: &'a [u8],
    pub cache: &'a [u8],
    pub slots: [&'a [u8]; 2],
    pub windows: [&'a [u8]; 2],
}

/// The header and the bytes up to the cache, with room for the rest.
pub fn begin(contents: &Contents, kv: KvType, fingerprint: u64, size: &StateSize) -> Result<(Header, Vec<u8>)> {
    let Contents { tokens, note, raw, earlier } = *contents;
    ensure!(note.len() <= MAX_NOTE_BYTES as usize, InvalidInput, "the chat is over {MAX_NOTE_BYTES} bytes long");
    ensure!(raw.len() <= u32::MAX as usize, OutOfMemory, "the sequence's images are too large to save");
    let mut header = Header {
        magic: MAGIC,
        version: VERSION,
        kv_bytes: kv.dtype().block_bytes() as u32,
        fingerprint,
        tokens: tokens.len() as u32,
        earlier: earlier as u32,
        note_bytes: note.len() as u32,
        raw_words: raw.len() as u32,
    };
    header.version = header.least_version();
    let mut bytes = room_for(header.sections(size).total())?;
    bytes.extend(bytemuck::bytes_of(&header));
    seal(&mut bytes);
    bytes.extend_from_slice(bytemuck::cast_slice(tokens));
    bytes.extend(note);
    bytes.extend_from_slice(bytemuck::cast_slice(raw));
    Ok((header, bytes))
}

impl Header {
    /// Checks all that can be checked from the start of a saved sequence of `size` bytes.
    pub fn read(start: &[u8], size: u64) -> Result<Self> {
        ensure!(size > 0, InvalidState, "the saved state is empty");
        let known = start.len().min(MAGIC.len());
        ensure!(start[..known] == MAGIC[..known], InvalidState, "this is not state that Weft saved");
        let Some(bytes) = start.get(..HEADER_BYTES) else {
            bail!(InvalidState, "the saved state is truncated: it ends in its header");
        };
        let header: Self = bytemuck::pod_read_unaligned(&bytes[..size_of::<Self>()]);
        ensure!(
            (1..=VERSION).contains(&header.version),
            InvalidState,
            "the saved state is damaged, or from a later release: it has version {}, and this one reads up to {VERSION}",
            header.version
        );
        verified(bytes).map(|_| header)
    }

    /// Refuses state that is not of this model, or not whole, before the rest is read.
    pub fn check(&self, size: u64, model: &Target) -> Result<()> {
        let tokens = self.tokens;
        let context = model.context;
        ensure!(
            self.fingerprint == model.fingerprint,
            InvalidState,
            "the state was saved by another model, or by this one in another quantisation or with another adapter"
        );
        ensure_fits!(tokens, 0, context, "the saved state has {tokens} tokens, but the context holds {context}");
        let sane = self.earlier < self.rows().max(1)
            && self.kv().is_some_and(|kv| model.graph.check_kv_type(kv).is_ok())
            && self.note_bytes <= MAX_NOTE_BYTES
            && self.version == self.least_version()
            && u64::from(self.raw_words) <= raw_rows::most_words(tokens, model.graph.raw_width() as usize);
        ensure!(sane, InvalidState, "the saved state is damaged: its header contradicts itself");
        let whole = self.sections(model.size).total();
        ensure!(size >= whole, InvalidState, "the saved state is truncated: it has {size} of its {whole} bytes");
        ensure!(
            size == whole,
            InvalidState,
            "the saved state is damaged: it has {size} bytes, and should have {whole}"
        );
        Ok(())
    }

    /// `saved` is the whole sequence, which has passed [`Self::check`].
    pub fn body<'a>(&self, saved: &'a [u8], size: &StateSize) -> Result<Body<'a>> {
        let [tokens, note, raw, cache, earlier_slot, last_slot, earlier_window, last_window] =
            self.sections(size).cut(&verified(saved)?[HEADER_BYTES..]);
        Ok(Body { tokens, note, raw, cache, slots: [earlier_slot, last_slot], windows: [earlier_window, last_window] })
    }

    fn least_version(&self) -> u32 {
        if self.raw_words > 0 || self.kv() == Some(KvType::Q8_0) { 2 } else { 1 }
    }

    pub fn kv(&self) -> Option<KvType> {
        KvType::NAMES.iter().map(|named| named.1).find(|kv| kv.dtype().block_bytes() as u32 == self.kv_bytes)
    }

    pub fn rows(&self) -> u32 {
        self.tokens.saturating_sub(1)
    }

    /// The places in the ring that are saved for the state after `rows` rows, and how many rows they hold. A sequence
    /// may go on from any row of a page that it has, so a page is saved as far as it is filled.
    pub fn window(&self, size: &StateSize, rows: u32) -> (std::ops::Range<usize>, usize) {
        let places = window_pages(size.window as usize, rows as usize);
        let page = PAGE_ROWS as usize;
        let held = (places.end * page).min(self.rows() as usize).saturating_sub(places.start * page);
        (places, held)
    }

    fn sections(&self, size: &StateSize) -> Sections {
        let slot = |rows: u32| if rows > 0 { 4 * size.slot } else { 0 };
        let dtype = self.kv().unwrap_or_default().dtype();
        let bytes = |pool, rows| size.cached(pool, rows) / dtype.block_values() as u64 * dtype.block_bytes() as u64;
        let cache = bytes(Pool::Full, self.rows());
        let window = |rows| bytes(Pool::Ring, self.window(size, rows).1 as u32);
        let [tokens, note, raw] = [self.tokens, self.note_bytes, self.raw_words].map(u64::from);
        let earlier = self.earlier;
        let last = self.rows();
        Sections([4 * tokens, note, 4 * raw, cache, slot(earlier), slot(last), window(earlier), window(last)])
    }
}

impl Sections {
    fn total(&self) -> u64 {
        self.0.iter().sum::<u64>() + (HEADER_BYTES + CHECKSUM_BYTES) as u64
    }

    fn cut<'a>(&self, mut body: &'a [u8]) -> [&'a [u8]; 8] {
        self.0.map(|length| body.split_off(..length as usize).unwrap_or_default())
    }
}

pub fn seal(bytes: &mut Vec<u8>) {
    bytes.extend(XxHash64::oneshot(0, bytes).to_le_bytes());
}

/// What precedes the checksum that `sealed` ends with.
fn verified(sealed: &[u8]) -> Result<&[u8]> {
    let (bytes, checksum) = sealed.split_at(sealed.len() - CHECKSUM_BYTES);
    let matches = XxHash64::oneshot(0, bytes).to_le_bytes() == checksum;
    ensure!(matches, InvalidState, "the saved state is damaged: its checksum does not match");
    Ok(bytes)
}

pub fn convert(rows: &[u8], from: KvType, to: KvType) -> Result<Cow<'_, [u8]>> {
    if from == to {
        return Ok(rows.into());
    }
    let from = from.dtype();
    let dtype = to.dtype();
    let values = (rows.len() / from.block_bytes()) as u64 * from.block_values() as u64;
    let mut out = room_for(values / dtype.block_values() as u64 * dtype.block_bytes() as u64)?;
    for values in rows.chunks(from.bytes(1 << 16)).map(|piece| blocks::decode_all(from, piece)) {
        let at = out.len();
        out.resize(at + dtype.bytes(values.len()), 0);
        to.store(&values, &mut out[at..]);
    }
    Ok(out.into())
}

fn room_for(size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reserved = usize::try_from(size).ok().and_then(|size| bytes.try_reserve_exact(size).ok());
    reserved.map(|()| bytes).ok_or_else(|| error!(OutOfMemory, "no memory for {size} bytes of saved state"))
}
