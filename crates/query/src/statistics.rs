//! Estimators and intervals. Every interval is at 95%.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spanledger_model::Scale;
use spanledger_store::Moments;
use utoipa::ToSchema;

const Z: f64 = 1.959_963_984_540_054;
/// Student's t at 97.5%, for 1 to 10 degrees of freedom.
const SMALL_T: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

/// A mean with its sample size and its 95% confidence interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    pub samples: u64,
    pub mean: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Estimate {
    /// Wilson's interval where every value is 0 or 1, and Student's otherwise.
    pub fn of_moments(moments: Moments) -> Self {
        if moments.is_binary { Self::of_share(moments.mean, moments.count) } else { Self::student(moments) }
    }

    /// Of values between 0 and 1, such as the pass rates of cases. Wilson's interval is cautious for these, because no
    /// such values vary more than zeros and ones with the same mean.
    pub fn of_share(share: f64, samples: u64) -> Self {
        if samples == 0 {
            return Self::default();
        }
        let count = samples as f64;
        let weight = Z * Z / count;
        let centre = (share + weight / 2.0) / (1.0 + weight);
        let margin = Z * (share * (1.0 - share) / count + weight / (4.0 * count)).sqrt() / (1.0 + weight);
        let (low, high) = ((centre - margin).clamp(0.0, share), (centre + margin).clamp(share, 1.0));
        Self { samples, mean: Some(share), low: Some(low), high: Some(high) }
    }

    /// By Student's interval.
    pub fn of_values(values: &[f64]) -> Self {
        let Some(mean) = mean(values.iter().copied()) else { return Self::default() };
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let count = values.len() as u64;
        Self::student(Moments {
            count,
            mean,
            variance: squares / (count - 1).max(1) as f64,
            is_binary: false,
        })
    }

    /// Of the changes in cases' pass rates, by Agresti and Min's interval. Unlike Student's, it does not shrink to
    /// nothing where no case of a few has changed.
    pub fn of_changes_in_share(changes: &[f64]) -> Self {
        let Some(mean) = mean(changes.iter().copied()) else { return Self::default() };
        // As if there were half a case more of each kind: gained, lost, passed twice and failed twice.
        let count = changes.len() as f64 + 2.0;
        let centre = changes.iter().sum::<f64>() / count;
        let squares = changes.iter().map(|change| change * change).sum::<f64>() + 1.0;
        let margin = Z * ((squares / count - centre * centre) / count).sqrt();
        let (low, high) = ((centre - margin).clamp(-1.0, mean), (centre + margin).clamp(mean, 1.0));
        Self { samples: changes.len() as u64, mean: Some(mean), low: Some(low), high: Some(high) }
    }

    /// The interval of a few values can reach beyond what is possible.
    pub fn within(self, scale: Option<Scale>) -> Self {
        let clamped = |end: f64| scale.map_or(end, |scale| end.clamp(scale.min(), scale.max()));
        Self { low: self.low.map(clamped), high: self.high.map(clamped), ..self }
    }

    fn student(Moments { count, mean, variance, .. }: Moments) -> Self {
        let margin = (count > 1).then(|| student_t(count - 1) * (variance / count as f64).sqrt());
        let margin = margin.filter(|margin| margin.is_finite());
        Self {
            samples: count,
            mean: (count > 0).then_some(mean),
            low: margin.map(|margin| mean - margin),
            high: margin.map(|margin| mean + margin),
        }
    }
}

/// Beyond the table, the first terms of the Cornish-Fisher expansion are within 0.002.
fn student_t(freedom: u64) -> f64 {
    let degrees = freedom as f64;
    let first = (Z.powi(3) + Z) / (4.0 * degrees);
    let second = (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / (96.0 * degrees * degrees);
    SMALL_T.get(freedom as usize - 1).copied().unwrap_or(Z + first + second)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0u32, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}

/// By nearest rank.
pub fn percentile(sorted: &[f64], share: f64) -> Option<f64> {
    sorted.get(((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}

/// The chance that some trial of `k` passes. `None` with fewer than `k` trials.
pub fn pass_at_k(trials: u32, passes: u32, k: u32) -> Option<f64> {
    pass_all_k(trials, trials - passes, k).map(|all_fail| 1.0 - all_fail)
}

/// The chance that all of `k` trials pass: C(passes, k) / C(trials, k), as a product so that nothing overflows.
pub fn pass_all_k(trials: u32, passes: u32, k: u32) -> Option<f64> {
    let chance_of_draw = |drawn: u32| f64::from(passes.saturating_sub(drawn)) / f64::from(trials - drawn);
    (k <= trials).then(|| (0..k).map(chance_of_draw).product())
}

/// `None` where chance alone explains full agreement: both raters gave one and the same answer throughout.
pub fn cohens_kappa(pairs: &[(String, String)]) -> Option<f64> {
    let observed = mean(pairs.iter().map(|(first, second)| f64::from(first == second)))?;
    let mut uses: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
    for (first, second) in pairs {
        uses.entry(first).or_default().0 += 1.0;
        uses.entry(second).or_default().1 += 1.0;
    }
    let by_chance =
        uses.values().map(|(first, second)| first * second).sum::<f64>() / (pairs.len() as f64).powi(2);
    (uses.len() > 1).then(|| (observed - by_chance) / (1.0 - by_chance))
}

/// With quadratic weights, so that a near miss counts for less than a wide one. `None` where all numbers are equal.
pub fn weighted_kappa(pairs: &[(f64, f64)]) -> Option<f64> {
    let of = |measure: &dyn Fn(f64, f64) -> f64| {
        mean(pairs.iter().map(|(first, second)| measure(*first, *second)))
    };
    let (first_mean, second_mean) = (of(&|first, _| first)?, of(&|_, second| second)?);
    // The mean squared distance between any number of one rater and any of the other.
    let by_chance = of(&|first, second| (first - first_mean).powi(2) + (second - second_mean).powi(2))?
        + (first_mean - second_mean).powi(2);
    let observed = of(&|first, second| (first - second).powi(2))?;
    pairs.iter().any(|pair| *pair != (pairs[0].0, pairs[0].0)).then(|| 1.0 - observed / by_chance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_near(found: Option<f64>, expected: f64, tolerance: f64) {
        assert!((found.unwrap() - expected).abs() <= tolerance, "{found:?} is not {expected}");
    }

    #[test]
    fn pass_rates_for_k_trials() {
        assert_near(pass_at_k(10, 3, 2), 24.0 / 45.0, 1e-12);
        assert_near(pass_all_k(10, 3, 2), 3.0 / 45.0, 1e-12);
        assert_eq!(
            (pass_all_k(10, 3, 4), pass_at_k(10, 3, 8), pass_at_k(3, 3, 4)),
            (Some(0.0), Some(1.0), None)
        );
    }

    #[test]
    fn the_estimators_are_unbiased() {
        let (chance, trials, k) = (0.3f64, 6, 3);
        let expectation = |estimator: fn(u32, u32, u32) -> Option<f64>| {
            let weighted = (0u32..1 << trials).map(u32::count_ones).map(|passes| {
                let weight = chance.powi(passes as i32) * (1.0 - chance).powi((trials - passes) as i32);
                weight * estimator(trials, passes, k).unwrap()
            });
            Some(weighted.sum())
        };
        assert_near(expectation(pass_at_k), 1.0 - 0.7f64.powi(3), 1e-12);
        assert_near(expectation(pass_all_k), 0.3f64.powi(3), 1e-12);
    }

    #[test]
    fn wilson_stays_wide_at_the_edges() {
        let most = Estimate::of_share(0.8, 10);
        assert_near(most.low, 0.4902, 1e-4);
        assert_near(most.high, 0.9433, 1e-4);
        let all = Estimate::of_share(1.0, 10);
        assert_near(all.low, 0.7225, 1e-4);
        assert_eq!((all.high, Estimate::of_share(0.0, 0).mean), (Some(1.0), None));
    }

    #[test]
    fn student_needs_two_values() {
        assert_near(Estimate::of_values(&[1.0, 2.0, 3.0, 4.0, 5.0]).high, 4.963, 1e-3);
        assert_eq!(
            Estimate::of_values(&[4.0]),
            Estimate { samples: 1, mean: Some(4.0), low: None, high: None }
        );
        assert_near(Some(student_t(11)), 2.201, 3e-3);
        assert_near(Some(student_t(30)), 2.042, 1e-3);
    }

    #[test]
    fn a_few_unchanged_cases_do_not_prove_that_nothing_changed() {
        let unchanged = Estimate::of_changes_in_share(&[0.0; 8]);
        assert_near(unchanged.low, -Z * 0.1, 1e-12);
        // With 1 case gained and 6 lost of 20: -5/22 ± Z × sqrt(8 - 25/22) / 22.
        let changes = [vec![1.0], vec![-1.0; 6], vec![0.0; 13]].concat();
        assert_near(Estimate::of_changes_in_share(&changes).low, -0.4607, 1e-4);
    }

    #[test]
    fn weighted_kappa_is_that_of_the_table_of_weights() {
        let pairs: [(f64, f64); 7] =
            [(1.0, 1.0), (2.0, 3.0), (3.0, 3.0), (5.0, 4.0), (4.0, 5.0), (5.0, 5.0), (1.0, 3.0)];
        let all =
            pairs.iter().flat_map(|(first, _)| pairs.iter().map(move |(_, second)| (first - second).powi(2)));
        assert_near(weighted_kappa(&pairs), 1.0 - 1.0 / mean(all).unwrap(), 1e-12);
        assert_eq!((weighted_kappa(&[(0.1, 0.1); 3]), weighted_kappa(&[(1.0, 2.0); 3])), (None, Some(0.0)));
    }

    #[test]
    fn kappa_discounts_chance() {
        let table = [("y", "y", 20), ("y", "n", 5), ("n", "y", 10), ("n", "n", 15)];
        let pairs: Vec<_> = table
            .iter()
            .flat_map(|(first, second, times)| vec![(first.to_string(), second.to_string()); *times])
            .collect();
        assert_near(cohens_kappa(&pairs), 0.4, 1e-12);
        assert_eq!((cohens_kappa(&pairs[..20]), cohens_kappa(&[])), (None, None));
    }
}
