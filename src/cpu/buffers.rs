//! New buffers that all threads fill. Otherwise one would write a step's worth of values while the others wait.

use crate::platform::for_each_chunk;
use bytemuck::Zeroable;
use std::mem::MaybeUninit;

const TASK_BYTES: usize = 1 << 16;

/// `fill` is given each part of the buffer, and where that starts.
///
/// # Safety
/// It must write the whole of each part.
unsafe fn filled<T: Send>(length: usize, fill: impl Fn(usize, &mut [MaybeUninit<T>]) + Sync) -> Vec<T> {
    let size = TASK_BYTES / size_of::<T>();
    let mut buffer = Vec::with_capacity(length);
    for_each_chunk(&mut buffer.spare_capacity_mut()[..length], size, |task, part| fill(task * size, part));
    // SAFETY: the parts cover this length.
    unsafe { buffer.set_len(length) };
    buffer
}

pub fn zeroed<T: Zeroable + Send>(length: usize) -> Vec<T> {
    // SAFETY: the whole part is written, with bytes that make valid items.
    unsafe { filled(length, |_, part| part.as_mut_ptr().write_bytes(0, part.len())) }
}

pub fn copied(values: &[f32]) -> Vec<f32> {
    let copy = |start: usize, part: &mut [MaybeUninit<f32>]| {
        part.write_copy_of_slice(&values[start..][..part.len()]);
    };
    // SAFETY: the whole part is written.
    unsafe { filled(values.len(), copy) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_filled() {
        for length in [0, 5, TASK_BYTES / 4, TASK_BYTES + 3] {
            let values = Vec::from_iter((1..=length).map(|value| value as f32));
            assert_eq!(copied(&values), values);
            assert_eq!(zeroed::<f32>(length), vec![0.0; length]);
        }
    }
}
