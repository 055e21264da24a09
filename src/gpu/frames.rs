//! Sizes submissions to about a frame, so that a page which shares the GPU keeps drawing.
//!
//! A frame can be shorter than the time that news of finished work takes to arrive, and Firefox brings that news in
//! bursts, every 100 ms. So the speed is taken over several submissions, and that latency is left out.

use super::pacer::Timing;
use std::time::Duration;
use web_time::Instant;

/// It leaves the page a part of each frame at 60 Hz.
const FRAME_SECONDS: f64 = 0.012;
const MAX_LATENCY: Duration = Duration::from_millis(120);
/// So many submissions should outlast the latency. The queue holds over twice as many.
const SUBMISSIONS_PER_LATENCY: f64 = 3.0;
const MAX_CHANGE: f64 = 4.0;
/// A wait shorter than this may have found its work already done.
const REAL_WAIT: Duration = Duration::from_millis(1);

/// A few rows wait for memory and many for arithmetic, so the same cost takes them very different times.
#[derive(Clone, Copy, PartialEq)]
pub enum StepKind {
    Decoding,
    Prompt,
}

#[derive(Clone, Copy)]
struct Estimate {
    budget: f64,
    /// Of the submissions since the budget last changed.
    cost: f64,
    seconds: f64,
}

pub struct FramePacer {
    /// The round trip of an empty submission, once it has been measured.
    pub latency: Option<Duration>,
    /// By [`StepKind`].
    estimates: [Estimate; 2],
    last_seen: Option<Instant>,
}

impl FramePacer {
    pub fn new(budget: f64) -> Self {
        Self { latency: None, estimates: [Estimate { budget, cost: 0.0, seconds: 0.0 }; 2], last_seen: None }
    }

    /// The cost that fits one submission.
    pub fn budget(&self, kind: StepKind) -> f64 {
        self.estimates[kind as usize].budget
    }

    /// The cost in flight that keeps the device busy until the host can submit more. A frame waits behind all of it.
    pub fn in_flight_budget(&self, kind: StepKind) -> f64 {
        self.budget(kind) * (1.0 + 2.0 * self.latency_seconds() / self.target_seconds())
    }

    pub fn observe(&mut self, kind: StepKind, cost: f64, Timing { submitted, asked, seen }: Timing) {
        let target = self.target_seconds();
        let latency = self.latency_seconds();
        let (start, delay) = match self.last_seen.replace(seen) {
            Some(previous) if previous > submitted => (previous, 0.0),
            _ => (submitted, latency),
        };
        let estimate = &mut self.estimates[kind as usize];
        let has_waited = seen - asked >= REAL_WAIT;
        let was_away = !has_waited && (asked - start).as_secs_f64() > target;
        if was_away {
            *estimate = Estimate { cost: 0.0, seconds: 0.0, ..*estimate };
            return;
        }
        estimate.cost += cost;
        estimate.seconds += ((seen - start).as_secs_f64() - delay).max(0.0);
        let has_taken_long = estimate.seconds >= 2.0 * (target + latency);
        let has_done_much = has_waited && estimate.cost >= 16.0 * estimate.budget;
        if has_taken_long || has_done_much {
            let fitting = estimate.cost * target / estimate.seconds.max(1e-6);
            let budget = fitting.clamp(estimate.budget / MAX_CHANGE, estimate.budget * MAX_CHANGE);
            *estimate = Estimate { budget, cost: 0.0, seconds: 0.0 };
        }
    }

    fn latency_seconds(&self) -> f64 {
        self.latency.unwrap_or_default().min(MAX_LATENCY).as_secs_f64()
    }

    fn target_seconds(&self) -> f64 {
        FRAME_SECONDS.max(self.latency_seconds() / SUBMISSIONS_PER_LATENCY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    const KIND: StepKind = StepKind::Prompt;

    /// Runs 20 s of work on a simulated device. `news` gives when the host hears of work that ended at some time.
    /// The results are the longest submission after the first 2 s, and the share of the time that the device was busy.
    fn simulate(rate: f64, latency: f64, news: impl Fn(f64) -> f64) -> (f64, f64) {
        let mut pacer = FramePacer::new(1e8);
        pacer.latency = Some(Duration::from_secs_f64(latency));
        let origin = Instant::now();
        let at = |seconds: f64| origin + Duration::from_secs_f64(seconds);
        // The cost of each, when it was submitted, and when it ends.
        let mut in_flight = VecDeque::<(f64, f64, f64)>::new();
        let (mut now, mut free_at, mut busy, mut longest) = (0.0f64, 0.0f64, 0.0, 0.0f64);
        while busy < 20.0 {
            let queued: f64 = in_flight.iter().map(|pending| pending.0).sum();
            if in_flight.len() < 2 || (in_flight.len() < 8 && queued <= pacer.in_flight_budget(KIND)) {
                let seconds = pacer.budget(KIND) / rate;
                free_at = free_at.max(now) + seconds;
                in_flight.push_back((pacer.budget(KIND), now, free_at));
                longest = if busy > 2.0 { longest.max(seconds) } else { 0.0 };
                busy += seconds;
            } else if let Some((cost, submitted, ended)) = in_flight.pop_front() {
                let seen = now.max(news(ended));
                pacer.observe(KIND, cost, Timing { submitted: at(submitted), asked: at(now), seen: at(seen) });
                now = seen;
            }
        }
        (longest, busy / free_at)
    }

    #[test]
    fn submissions_last_a_frame_and_the_device_stays_busy_at_any_speed() {
        for rate in [2e9, 1e11, 3e13] {
            for latency in [0.0002, 0.004, 0.02] {
                let (longest, busy) = simulate(rate, latency, |ended| ended + latency);
                assert!(longest < 0.0167 && busy > 0.97, "at {rate} and {latency}: {longest} s, {busy}");
            }
        }
    }

    #[test]
    fn news_in_bursts_neither_shreds_submissions_nor_starves_the_device() {
        for rate in [2e9, 1e11, 3e13] {
            let (longest, busy) = simulate(rate, 0.1, |ended| (ended * 10.0).ceil() / 10.0);
            assert!(longest < 0.06 && busy > 0.9, "at {rate}: {longest} s, {busy}");
        }
    }

    #[test]
    fn work_that_finished_while_the_host_was_away_says_nothing_about_speed() {
        let mut pacer = FramePacer::new(1e9);
        let submitted = Instant::now();
        let seen = submitted + Duration::from_secs(60);
        pacer.observe(KIND, 1e9, Timing { submitted, asked: seen, seen });
        assert_eq!(pacer.budget(KIND), 1e9);
    }
}
