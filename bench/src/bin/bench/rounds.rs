//! The samples of interleaved runs, and their medians.

use anyhow::Result;
use bench::Sample;

/// For each round, one sample of each run.
pub struct Rounds<const N: usize>(Vec<[Sample; N]>);

/// One figure of each run, for each round.
pub struct Figures<const N: usize>(Vec<[f64; N]>);

impl<const N: usize> Rounds<N> {
    /// The runs take turns, in an order that rotates.
    pub fn interleave<T: Copy>(
        rounds: usize,
        runs: [T; N],
        mut measure: impl FnMut(T) -> Result<Sample>,
    ) -> Result<Self> {
        let mut samples = vec![[Sample::default(); N]; rounds];
        for (round, samples) in samples.iter_mut().enumerate() {
            for turn in (0..N).map(|turn| (turn + round) % N) {
                samples[turn] = measure(runs[turn])?;
            }
        }
        Ok(Self(samples))
    }

    pub fn of(&self, figure: impl Fn(Sample) -> f64) -> Figures<N> {
        Figures(self.0.iter().map(|round| round.map(&figure)).collect())
    }
}

impl<const N: usize> Figures<N> {
    pub fn medians(&self) -> [f64; N] {
        std::array::from_fn(|run| self.median(|round| round[run]))
    }

    /// Runs are compared within a round, because the machine's speed drifts between rounds.
    pub fn median(&self, compare: impl Fn([f64; N]) -> f64) -> f64 {
        let mut values: Vec<_> = self.0.iter().copied().map(compare).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    }
}
