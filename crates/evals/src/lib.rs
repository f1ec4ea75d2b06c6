//! Sampling, graders, datasets, experiments and alerts.
