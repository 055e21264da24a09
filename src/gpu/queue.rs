//! Submits commands in paced pieces, keeps few in pending, and brings results back in order.

use super::device::{Buffer, READBACK, Submission};
use super::frames::{FramePacer, StepKind};
use super::pacer::{Pacer, Timing, fitting};
use super::plan::Command;
use super::{Gpu, adapter};
use crate::error::Result;
use std::collections::VecDeque;
use std::time::Duration;
use web_time::Instant;

/// iOS kills a page that queues many command buffers.
pub const MAX_IN_FLIGHT: usize = 8;

/// Bytes to read back after some commands.
#[derive(Clone, Copy)]
pub struct Readback<'a> {
    pub source: &'a Buffer,
    pub offset: u64,
    pub bytes: u64,
}

struct InFlight {
    submission: Submission,
    kind: StepKind,
    cost: f64,
    submitted: Instant,
    /// The buffer that it reads back into, and how many bytes.
    staging: Option<(Buffer, u64)>,
    /// False once nobody is going to ask for what it reads back.
    wanted: bool,
}

pub struct Queue {
    pub pacer: Pacer,
    pub frames: FramePacer,
    in_flight: VecDeque<InFlight>,
    spare_staging: Vec<Buffer>,
    results: VecDeque<Vec<u32>>,
}

impl Queue {
    /// Makes a staging buffer for each submission that can be in pending, so that decoding allocates nothing.
    pub async fn new(gpu: &Gpu, readback_bytes: u64) -> Result<Self> {
        let spare_staging = gpu.allocate("readback", READBACK, &[readback_bytes; MAX_IN_FLIGHT]).await?;
        let pacer = Pacer::new(adapter::is_software(&gpu.device.adapter_info()));
        let frames = FramePacer::new(pacer.budget() / 16.0);
        Ok(Self { pacer, frames, in_flight: VecDeque::new(), spare_staging, results: VecDeque::new() })
    }

    /// Runs `prepare`, then `commands`, then reads back. Returns once the last of it is submitted.
    pub async fn run(
        &mut self,
        gpu: &Gpu,
        kind: StepKind,
        prepare: impl FnOnce(),
        mut commands: &[Command<'_>],
        readback: Option<Readback<'_>>,
    ) -> Result<()> {
        if gpu.paces_frames() && self.frames.latency.is_none() {
            self.drain(gpu).await?;
            self.frames.latency = Some(latency(gpu).await?);
        }
        let mut prepare = Some(prepare);
        while prepare.is_some() || !commands.is_empty() {
            while self.is_full(gpu) {
                self.retire(gpu).await?;
            }
            let budget = self.pacer.budget().min(if gpu.paces_frames() { self.frames.budget(kind) } else { f64::MAX });
            let count = fitting(budget, commands.iter().map(|command| command.cost)).min(commands.len());
            let (piece, rest) = commands.split_at(count);
            let readback = readback.filter(|_| rest.is_empty());
            let staging = match readback {
                Some(readback) => Some((self.staging(gpu, readback.bytes).await?, readback.bytes)),
                None => None,
            };
            let record = |encoder: &mut wgpu::CommandEncoder| {
                if let Some(prepare) = prepare.take() {
                    prepare();
                }
                let mut pass = encoder.begin_compute_pass(&Default::default());
                for command in piece {
                    command.encode(gpu, &mut pass);
                }
                drop(pass);
                if let (Some(from), Some((to, bytes))) = (readback, &staging) {
                    encoder.copy_buffer_to_buffer(from.source, from.offset, to, 0, *bytes);
                }
            };
            let submitted = Instant::now();
            let submission = gpu.submit(record, staging.as_ref().map(|(buffer, bytes)| (buffer, *bytes)));
            let cost = piece.iter().map(|command| command.cost).sum();
            self.in_flight.push_back(InFlight { submission, kind, cost, submitted, staging, wanted: true });
            commands = rest;
        }
        Ok(())
    }

    /// The oldest readback that has not been taken. Empty if none is due.
    pub async fn take_result(&mut self, gpu: &Gpu) -> Result<Vec<u32>> {
        while self.results.is_empty() && !self.in_flight.is_empty() {
            self.retire(gpu).await?;
        }
        Ok(self.results.pop_front().unwrap_or_default())
    }

    /// Forgets every readback so far, without waiting for those in pending.
    pub fn discard_results(&mut self) {
        self.results.clear();
        for pending in &mut self.in_flight {
            pending.wanted = false;
        }
    }

    pub async fn drain(&mut self, gpu: &Gpu) -> Result<()> {
        while !self.in_flight.is_empty() {
            self.retire(gpu).await?;
        }
        Ok(())
    }

    pub fn has_room(&self, gpu: &Gpu) -> bool {
        self.results.is_empty() && !self.is_full(gpu)
    }

    /// One submission running and one waiting keep the device busy. More are allowed while they are short.
    fn is_full(&self, gpu: &Gpu) -> bool {
        let budget = |kind| if gpu.paces_frames() { self.frames.in_flight_budget(kind) } else { self.pacer.budget() };
        let share: f64 = self.in_flight.iter().map(|pending| pending.cost / budget(pending.kind)).sum();
        self.in_flight.len() >= MAX_IN_FLIGHT || (self.in_flight.len() >= 2 && share > 1.0)
    }

    async fn staging(&mut self, gpu: &Gpu, bytes: u64) -> Result<Buffer> {
        match self.spare_staging.iter().position(|buffer| buffer.size() >= bytes) {
            Some(at) => Ok(self.spare_staging.swap_remove(at)),
            None => gpu.allocate_one("readback", READBACK, bytes).await,
        }
    }

    /// A submission stays in the queue until it has finished, so a caller that gives up waiting loses nothing.
    async fn retire(&mut self, gpu: &Gpu) -> Result<()> {
        let Some(pending) = self.in_flight.front_mut() else { return Ok(()) };
        let asked = Instant::now();
        let outcome = (&mut pending.submission).await;
        let Some(InFlight { kind, cost, submitted, staging, wanted, .. }) = self.in_flight.pop_front() else {
            return outcome;
        };
        outcome?;
        let timing = Timing { submitted, asked, seen: Instant::now() };
        self.pacer.observe(cost, timing);
        self.frames.observe(kind, cost, timing);
        if let Some((buffer, bytes)) = staging {
            let words = gpu.take_mapped(&buffer, bytes)?;
            if wanted {
                self.results.push_back(words);
            }
            self.spare_staging.push(buffer);
        }
        Ok(())
    }
}

/// How long an empty submission takes. The first waits for earlier work, and one of the others may be unlucky.
async fn latency(gpu: &Gpu) -> Result<Duration> {
    gpu.flush().await?;
    let mut least = Duration::MAX;
    for _ in 0..2 {
        let start = Instant::now();
        gpu.flush().await?;
        least = least.min(start.elapsed());
    }
    Ok(least)
}
