//! Opus packets, which symphonia finds and does not decode.

use crate::error::{Error, Result, error};
use opus_rs::multistream::{ChannelMappingTable, MultistreamDecoder};

/// Opus counts its samples at this rate, whatever was recorded.
const RATE: u32 = 48_000;
/// 120 ms.
const MAX_PACKET_FRAMES: usize = 5760;

pub struct Opus {
    decoder: MultistreamDecoder,
    channels: usize,
    /// Frames that the encoder put before the recording.
    skipped: usize,
    gain: f32,
}

fn damaged(cause: &str) -> Error {
    error!(InvalidInput, "the Opus audio is damaged: {cause}")
}

impl Opus {
    /// `header` is the identification header of RFC 7845.
    pub fn new(header: &[u8]) -> Result<Self> {
        let Some(&[version, channels, skip_a, skip_b, _, _, _, _, gain_a, gain_b, family, ref mapping @ ..]) =
            header.strip_prefix(b"OpusHead")
        else {
            return Err(damaged("it has no header"));
        };
        // MP4's copy of the header is version 0, and has its bytes in the other order.
        let number = if version == 0 { i16::from_be_bytes } else { i16::from_le_bytes };
        let table = match (family, channels) {
            (0, 1 | 2) => {
                let mapping = (0..channels).collect();
                Some(ChannelMappingTable { channels, stream_count: 1, coupled_count: channels - 1, mapping })
            }
            _ => ChannelMappingTable::parse(family, channels, mapping),
        };
        let is_sound = |table: &ChannelMappingTable| {
            let decoded = u16::from(table.stream_count) + u16::from(table.coupled_count);
            channels > 0 && table.mapping.iter().all(|&from| u16::from(from) < decoded || from == u8::MAX)
        };
        let table = table.filter(is_sound).ok_or_else(|| damaged("its channels are not described"))?;
        let decibels = f32::from(number([gain_a, gain_b])) / 256.0;
        Ok(Self {
            decoder: MultistreamDecoder::new(RATE as i32, table).map_err(damaged)?,
            channels: channels.into(),
            skipped: number([skip_a, skip_b]).cast_unsigned().into(),
            gain: 10f32.powf(decibels / 20.0),
        })
    }

    /// Replaces `interleaved` with the packet's samples. Returns their rate, and the number of channels.
    pub fn decode(&mut self, packet: &[u8], interleaved: &mut Vec<f32>) -> Result<(u32, usize)> {
        interleaved.resize(MAX_PACKET_FRAMES * self.channels, 0.0);
        let frames = self.decoder.decode(packet, MAX_PACKET_FRAMES, interleaved).map_err(damaged)?;
        let skipped = self.skipped.min(frames);
        self.skipped -= skipped;
        interleaved.truncate(frames * self.channels);
        interleaved.drain(..skipped * self.channels);
        interleaved.iter_mut().for_each(|sample| *sample *= self.gain);
        Ok((RATE, self.channels))
    }
}
