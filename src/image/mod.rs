//! Pictures, from files or pixels to the patches that a vision encoder reads.

#[cfg(all(feature = "image", not(target_arch = "wasm32")))]
mod decode;
mod prepare;
mod resize;

pub use prepare::{Patches, Preparation, patches, patches_on_grid};
pub use resize::Resampling;

use crate::error::{Result, ensure};
use std::fmt;
use twox_hash::XxHash64;

/// An upright, opaque picture.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    width: u32,
    height: u32,
    rgb: Vec<u8>,
}

impl Image {
    /// The most pixels that a picture may have before it is scaled for a model: 8,192 × 8,192.
    pub const MAX_PIXELS: u32 = 1 << 26;

    /// Takes rows from the top, four bytes a pixel, with alpha not premultiplied. What is transparent becomes white.
    pub fn from_rgba(width: u32, height: u32, mut pixels: Vec<u8>) -> Result<Self> {
        let count = pixel_count(width, height)?;
        let given = pixels.len();
        let needed = 4 * count;
        ensure!(given == needed, InvalidInput, "a {width}×{height} image is {needed} bytes of RGBA, not {given}");
        for pixel in 0..count {
            let alpha = u32::from(pixels[4 * pixel + 3]);
            for channel in 0..3 {
                let value = u32::from(pixels[4 * pixel + channel]);
                pixels[3 * pixel + channel] = ((value * alpha + 255 * (255 - alpha) + 127) / 255) as u8;
            }
        }
        pixels.truncate(3 * count);
        pixels.shrink_to_fit();
        Ok(Self { width, height, rgb: pixels })
    }

    /// In pixels.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// In pixels.
    pub fn height(&self) -> u32 {
        self.height
    }

    /// Tells pictures apart by their size and pixels.
    pub(crate) fn digest(&self) -> u64 {
        XxHash64::oneshot(u64::from(self.width) << 32 | u64::from(self.height), &self.rgb)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}×{}, {:016x})", self.width, self.height, self.digest())
    }
}

/// Refuses a size that is empty or over the limit.
pub fn pixel_count(width: u32, height: u32) -> Result<usize> {
    let count = u64::from(width) * u64::from(height);
    let most = u64::from(Image::MAX_PIXELS);
    ensure!(count > 0, InvalidInput, "the image is empty: it is {width}×{height}");
    ensure!(count <= most, InvalidInput, "the image is {width}×{height}, over the limit of {most} pixels");
    Ok(count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_follows_the_shape_and_every_visible_pixel() {
        let digest = |width, height, last: [u8; 4]| {
            Image::from_rgba(width, height, [&[255; 20][..], &last].concat()).unwrap().digest()
        };
        assert_eq!(digest(2, 3, [255; 4]), digest(2, 3, [9, 9, 9, 0]));
        assert_ne!(digest(2, 3, [255; 4]), digest(3, 2, [255; 4]));
        assert_ne!(digest(2, 3, [255; 4]), digest(2, 3, [255, 255, 254, 255]));
    }
}
