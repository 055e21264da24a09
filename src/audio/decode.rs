//! Audio files.

use super::opus::Opus;
use super::{Audio, Reader, Source};
use crate::error::{Error, Result, bail, ensure, error};
use std::fs::File;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_MP3, CODEC_ID_OPUS};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia::core::errors::Error as DecodeError;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::core::packet::Packet;

const FORMATS: &str = "WAV, MP3, FLAC, M4A, Ogg or WebM";
/// A WAV file that was written to a pipe states about this many bytes, or more, in place of its length.
const UNKNOWN_WAV_BYTES: u64 = 0x7f00_0000;
/// Codecs add and drop a little at the ends.
const MAX_MISSING_SECONDS: f64 = 0.25;

impl Audio {
    /// Opens a file of any kind that [`Self::decode`] takes. Only a pipe is read into memory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_file() {
            return Encoded::File(path.into()).checked();
        }
        let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        Self::decode(bytes).map_err(|cause| cause.about(path.display()))
    }

    /// Takes the bytes of a WAV, AIFF, MP3, FLAC, M4A, Ogg or WebM file, at any rate. Its channels are averaged.
    ///
    /// Only the headers are read here, so damage further on is an error of the call that reads that far.
    pub fn decode(bytes: Vec<u8>) -> Result<Self> {
        Encoded::Bytes(bytes.into()).checked()
    }
}

#[derive(Clone)]
enum Encoded {
    File(PathBuf),
    Bytes(Arc<[u8]>),
}

impl Encoded {
    fn checked(self) -> Result<Audio> {
        self.open()?;
        Ok(Audio(Arc::new(self)))
    }

    fn named(&self, cause: Error) -> Error {
        match self {
            Self::File(path) => cause.about(path.display()),
            Self::Bytes(_) => cause,
        }
    }
}

impl Source for Encoded {
    fn open(&self) -> Result<Box<dyn Reader>> {
        let bytes: Box<dyn MediaSource> = match self {
            Self::File(path) => Box::new(File::open(path).map_err(|cause| Error::io("read", path, cause))?),
            Self::Bytes(bytes) => Box::new(Cursor::new(bytes.clone())),
        };
        Ok(Box::new(FileReader::new(self.clone(), bytes).map_err(|cause| self.named(cause))?))
    }
}

enum Codec {
    Opus(Box<Opus>),
    Other(Box<dyn AudioDecoder>),
}

struct FileReader {
    file: Encoded,
    format: Box<dyn FormatReader>,
    track: u32,
    codec: Codec,
    /// How long the headers say that it is, where they can be trusted.
    stated_seconds: f64,
    decoded_seconds: f64,
    interleaved: Vec<f32>,
}

fn damaged(cause: DecodeError) -> Error {
    match cause {
        DecodeError::Unsupported(what) => error!(Unsupported, "this kind of audio file is not supported ({what})"),
        cause => error!(InvalidInput, "the audio file is truncated or damaged: {cause}"),
    }
}

impl FileReader {
    /// By content, since names and media types often lie.
    fn new(file: Encoded, bytes: Box<dyn MediaSource>) -> Result<Self> {
        ensure!(bytes.byte_len() != Some(0), InvalidInput, "the audio file is empty");
        let stream = MediaSourceStream::new(bytes, Default::default());
        let probed =
            symphonia::default::get_probe().probe(&Default::default(), stream, Default::default(), Default::default());
        let format = probed.map_err(|cause| error!(InvalidInput, "this is not a whole {FORMATS} file ({cause})"))?;
        let (track, parameters) = audio_track(format.as_ref())?;
        Ok(Self {
            file,
            track: track.id,
            codec: Codec::new(parameters)?,
            stated_seconds: stated_seconds(track, parameters).unwrap_or(0.0),
            decoded_seconds: 0.0,
            interleaved: Vec::new(),
            format,
        })
    }

    fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            match self.format.next_packet() {
                Ok(Some(packet)) if packet.track_id != self.track => {}
                Ok(packet) => return Ok(packet),
                // A browser's recorder states no length, and ends wherever it was stopped.
                Err(DecodeError::IoError(cause)) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                // One Ogg stream follows another.
                Err(DecodeError::ResetRequired) => {
                    let (track, parameters) = audio_track(self.format.as_ref())?;
                    self.track = track.id;
                    self.codec = Codec::new(parameters)?;
                }
                Err(cause) => return Err(damaged(cause)),
            }
        }
    }

    fn read_packet(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>> {
        let Some(packet) = self.next_packet()? else {
            let (stated, decoded) = (self.stated_seconds, self.decoded_seconds);
            ensure!(
                decoded >= stated - MAX_MISSING_SECONDS,
                InvalidInput,
                "the audio file is truncated or damaged: it has {decoded:.1} s of the {stated:.1} s that it states"
            );
            return Ok(None);
        };
        let (rate, channels) = match &mut self.codec {
            Codec::Opus(opus) => opus.decode(&packet.data, &mut self.interleaved)?,
            Codec::Other(decoder) => {
                let decoded = decoder.decode(&packet).map_err(damaged)?;
                decoded.copy_to_vec_interleaved(&mut self.interleaved);
                (decoded.spec().rate(), decoded.num_planes().max(1))
            }
        };
        let frames = self.interleaved.chunks_exact(channels);
        self.decoded_seconds += frames.len() as f64 / f64::from(rate);
        samples.extend(frames.map(|frame| frame.iter().sum::<f32>() / channels as f32));
        Ok(Some(rate))
    }
}

impl Reader for FileReader {
    fn read(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>> {
        self.read_packet(samples).map_err(|cause| self.file.named(cause))
    }
}

impl Codec {
    fn new(parameters: &AudioCodecParameters) -> Result<Self> {
        if parameters.codec == CODEC_ID_OPUS {
            return Ok(Self::Opus(Opus::new(parameters.extra_data.as_deref().unwrap_or_default())?.into()));
        }
        symphonia::default::get_codecs()
            .make_audio_decoder(parameters, &Default::default())
            .map(Self::Other)
            .map_err(damaged)
    }
}

fn audio_track(format: &dyn FormatReader) -> Result<(&Track, &AudioCodecParameters)> {
    let track = format.default_track(TrackType::Audio);
    match track.and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?))) {
        Some(found) => Ok(found),
        None => bail!(InvalidInput, "the file has no audio track in a codec that Weft reads"),
    }
}

fn stated_seconds(track: &Track, parameters: &AudioCodecParameters) -> Option<f64> {
    let frames = track.num_frames?;
    let channels = parameters.channels.as_ref().map_or(1, |channels| channels.count()) as u64;
    let frame_bytes = channels * u64::from(parameters.bits_per_sample.unwrap_or(0) / 8);
    // Without an encoder's tag, the length of an MP3 file is a guess.
    let is_guess = parameters.codec == CODEC_ID_MP3 && track.delay.is_none();
    let is_unknown = frames.saturating_mul(frame_bytes) >= UNKNOWN_WAV_BYTES;
    (!is_guess && !is_unknown).then_some(frames as f64 / f64::from(parameters.sample_rate?))
}
