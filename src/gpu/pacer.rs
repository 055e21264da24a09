//! Sizes submissions by measured time, so that none trips a driver's watchdog (2 s on Windows).

use std::time::Duration;
use web_time::Instant;

/// What a submission should take. It is well above Firefox's 100 ms of latency, which would pass for slowness.
const TARGET: Duration = Duration::from_millis(250);
/// A quarter of a second on the GPU of a very slow phone.
const FIRST_BUDGET: f64 = 2e9;
const MAX_GROWTH: f64 = 4.0;
/// A wait shorter than this may have found its work already done.
const REAL_WAIT: Duration = Duration::from_millis(5);

/// All that the host knows of when some work ran.
#[derive(Clone, Copy)]
pub struct Timing {
    pub submitted: Instant,
    /// When it began to wait for the work.
    pub asked: Instant,
    /// When it saw the work done.
    pub seen: Instant,
}

pub struct Pacer {
    budget: f64,
    /// When the host last saw work finish, and when it last did so while waiting for it.
    last_seen: Option<Instant>,
    last_awaited: Option<Instant>,
}

impl Pacer {
    pub fn new(is_software: bool) -> Self {
        Self {
            budget: if is_software { FIRST_BUDGET / 8.0 } else { FIRST_BUDGET },
            last_seen: None,
            last_awaited: None,
        }
    }

    /// The cost that fits one submission.
    pub fn budget(&self) -> f64 {
        self.budget
    }

    /// The cost of the largest single dispatch, which cannot be cut.
    pub fn dispatch_budget(&self) -> f64 {
        4.0 * self.budget
    }

    /// The budget grows on the longest time that the work can have taken, and shrinks on the shortest.
    pub fn observe(&mut self, cost: f64, Timing { submitted, asked, seen }: Timing) {
        let since = |previous: Option<Instant>| seen - previous.map_or(submitted, |previous| previous.max(submitted));
        let waited = seen - asked >= REAL_WAIT;
        let longest = since(self.last_awaited);
        let shortest = if waited { since(self.last_seen) } else { Duration::ZERO };
        let fitting = |time: Duration| cost * TARGET.as_secs_f64() / time.as_secs_f64().max(1e-6);
        self.budget = if shortest > TARGET {
            // One outlier, such as a driver compiling a shader on first use, must not shred the submissions.
            fitting(shortest).clamp(self.budget / MAX_GROWTH, self.budget)
        } else {
            fitting(longest).clamp(self.budget, self.budget * MAX_GROWTH)
        };
        self.last_seen = Some(seen);
        if waited {
            self.last_awaited = Some(seen);
        }
    }

    /// How many of the leading `costs` go into the next submission: at least one.
    pub fn fitting(&self, costs: impl Iterator<Item = f64>) -> usize {
        fitting(self.budget, costs)
    }
}

/// How many of the leading `costs` are within the budget, or else one.
pub fn fitting(budget: f64, costs: impl Iterator<Item = f64>) -> usize {
    let mut total = 0.0;
    let is_within = |cost: &f64| {
        total += cost;
        total <= budget
    };
    costs.take_while(is_within).count().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of each submission of a long prompt on a simulated device, whose dispatches grow with depth.
    fn simulate(rate: impl Fn(usize) -> f64, latency: f64) -> Vec<f64> {
        let mut pacer = Pacer::new(false);
        let mut seconds = Vec::new();
        let costs: Vec<f64> = (0..20_000).map(|dispatch| 1e7 + 2e4 * f64::from(dispatch)).collect();
        let mut done = 0;
        let mut now = Instant::now();
        while done < costs.len() {
            let count = pacer.fitting(costs[done..].iter().copied());
            let cost: f64 = costs[done..done + count].iter().sum();
            seconds.push(cost / rate(done));
            let seen = now + Duration::from_secs_f64(cost / rate(done) + latency);
            pacer.observe(cost, Timing { submitted: now, asked: now, seen });
            now = seen;
            done += count;
        }
        seconds
    }

    #[test]
    fn no_submission_nears_the_watchdog_even_when_the_device_throttles() {
        let seconds = simulate(|dispatch| if dispatch < 10_000 { 2e10 } else { 5e9 }, 0.0);
        assert!(seconds.iter().all(|&seconds| seconds <= 1.01));
        assert!(seconds.iter().filter(|&&seconds| seconds > 0.26).count() <= 1);
    }

    #[test]
    fn slow_readback_does_not_shred_submissions() {
        assert!(simulate(|_| 1e12, 0.1).len() < 50);
    }

    #[test]
    fn work_that_finished_while_the_host_was_away_says_nothing_about_speed() {
        let mut pacer = Pacer::new(false);
        let submitted = Instant::now();
        for submission in 0..8 {
            let seen = submitted + Duration::from_secs(60) + Duration::from_micros(submission);
            pacer.observe(FIRST_BUDGET / 8.0, Timing { submitted, asked: seen, seen });
            assert_eq!(pacer.budget(), FIRST_BUDGET);
        }
    }
}
