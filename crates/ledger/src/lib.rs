//! Pure functions from spans to calls, prices, segments, cache diagnoses and findings.
