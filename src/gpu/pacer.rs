//! Sizes submissions by measured time, so that none trips a driver's watchdog (2 s on Windows) or freezes a page.

use std::time::Duration;

/// What a submission should take. It is well above Firefox's 100 ms of latency, which would pass for slowness.
const TARGET: Duration = Duration::from_millis(250);
/// A quarter of a second on the GPU of a very slow phone.
const FIRST_BUDGET: f64 = 2e9;
const MAX_GROWTH: f64 = 4.0;

pub struct Pacer {
    budget: f64,
}

impl Pacer {
    pub fn new(is_software: bool) -> Self {
        Self { budget: if is_software { FIRST_BUDGET / 8.0 } else { FIRST_BUDGET } }
    }

    /// The cost that fits one submission.
    pub fn budget(&self) -> f64 {
        self.budget
    }

    /// The cost of the largest single dispatch, which cannot be cut.
    pub fn dispatch_budget(&self) -> f64 {
        4.0 * self.budget
    }

    /// `elapsed` is an upper bound. It is tight only if the host was still `waiting` when the work finished.
    pub fn observe(&mut self, cost: f64, elapsed: Duration, waiting: bool) {
        let fitting = cost * TARGET.as_secs_f64() / elapsed.as_secs_f64().max(1e-6);
        self.budget = if elapsed <= TARGET {
            fitting.clamp(self.budget, self.budget * MAX_GROWTH)
        } else if waiting {
            // One outlier, such as a driver compiling a shader on first use, must not shred the submissions.
            fitting.clamp(self.budget / MAX_GROWTH, self.budget)
        } else {
            self.budget
        };
    }

    /// How many of the leading `costs` go into the next submission: at least one.
    pub fn fitting(&self, costs: impl Iterator<Item = f64>) -> usize {
        let mut total = 0.0;
        costs
            .take_while(|cost| {
                total += cost;
                total <= self.budget
            })
            .count()
            .max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of each submission of a long prompt on a simulated device, whose dispatches grow with depth.
    fn simulate(rate: impl Fn(usize) -> f64, latency: f64) -> Vec<f64> {
        let (mut pacer, mut seconds) = (Pacer::new(false), Vec::new());
        let costs: Vec<f64> = (0..20_000).map(|dispatch| 1e7 + 2e4 * f64::from(dispatch)).collect();
        let mut done = 0;
        while done < costs.len() {
            let count = pacer.fitting(costs[done..].iter().copied());
            let cost: f64 = costs[done..done + count].iter().sum();
            seconds.push(cost / rate(done));
            pacer.observe(cost, Duration::from_secs_f64(cost / rate(done) + latency), true);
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
    fn time_that_the_host_spent_elsewhere_is_not_held_against_the_device() {
        let mut pacer = Pacer::new(false);
        pacer.observe(FIRST_BUDGET, Duration::from_secs(60), false);
        assert_eq!(pacer.budget(), FIRST_BUDGET);
    }
}
